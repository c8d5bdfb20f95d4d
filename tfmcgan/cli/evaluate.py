"""Measure whether a chain reaches the data, stays there and mixes. Writes metrics.json and report.html."""

import logging
import sys

from absl import flags as absl_flags

from tfmcgan.cli import data_flags, model_flags
from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.errors import UserError
from tfmcgan.report_folder import PAGE, check_folder


def define(flags: absl_flags.FlagValues) -> None:
    model_flags.define(flags, "the folder for metrics.json and report.html")
    data_flags.define(flags, default=None)
    flags["data"].help += "; by default what the model was trained on"
    absl_flags.DEFINE_integer(
        "steps",
        10_000,
        "how far the longest chains run",
        lower_bound=50,
        upper_bound=10**7,
        flag_values=flags,
    )
    absl_flags.DEFINE_integer(
        "chains",
        None,
        "samples for each distance; by default 2000, or fewer of large images",
        30,
        100_000,
        flag_values=flags,
    )
    absl_flags.DEFINE_enum(
        "features",
        None,
        ["dinov2", "resnet18"],
        "compare photographs through this pretrained network",
        flag_values=flags,
    )
    absl_flags.DEFINE_integer("seed", 0, "seed of the chains' noise", 0, 2**62, flag_values=flags)


def run(flags: absl_flags.FlagValues) -> None:
    model_flags.check(flags)
    options = data_flags.options(flags)
    if flags.data is None and flags.image_size is not None:
        raise UserError("--image_size goes with --data")
    folder = check_folder(flags.out)
    start_tensorflow()
    from tfmcgan.evaluation import evaluate

    # Progress goes to standard output, which leaves standard error for the one line of a failure.
    log, progress = logging.getLogger("tfmcgan"), logging.StreamHandler(sys.stdout)
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(progress)
    try:
        verdict = evaluate(
            flags.model,
            options if flags.data else None,
            folder,
            steps=flags.steps,
            chains=flags.chains,
            features=flags.features,
            seed=flags.seed,
        )["verdict"]
    finally:
        log.removeHandler(progress)
    print(f"\n{verdict['outcome']}. {verdict['headline']}")
    for check in verdict["checks"]:
        print(f"  {'pass' if check['passed'] else 'FAIL'}  {check['title']}: {check['finding']}")
    for note in verdict["notes"]:
        print(note)
    print(f"wrote {folder / PAGE}")
