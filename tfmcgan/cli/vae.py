"""Train a Hamiltonian variational autoencoder, export it, and report its likelihood on the test set.

    tfmcgan vae --leapfrog_steps 8 --minutes 10 --run_dir runs/vae
    tfmcgan vae --run_dir runs/vae --resume --test_samples 1000

The second command finds the training finished, and only measures again."""

import dataclasses

from absl import flags as absl_flags
from tqdm import tqdm

from tfmcgan.cli import run_flags
from tfmcgan.formats import write_versioned
from tfmcgan.vi.config import MAX_TEST_SAMPLES, TEST_SAMPLES, VAEConfig

REPORT = "test.json"
REPORT_FORMAT = 1


def define(flags: absl_flags.FlagValues) -> None:
    run_flags.define(flags, VAEConfig)
    absl_flags.DEFINE_integer(
        "test_samples",
        TEST_SAMPLES,
        "importance samples for each test image; 0 skips the report",
        0,
        MAX_TEST_SAMPLES,
        flag_values=flags,
    )
    absl_flags.DEFINE_integer(
        "test_images", 10_000, "the most images to report on, evenly spaced", 1, flag_values=flags
    )


def run(flags: absl_flags.FlagValues) -> None:
    trained, model, data = run_flags.train("vae", flags, VAEConfig)
    if not (trained.writes and flags.test_samples):
        return
    images = data.test or data
    with tqdm(total=min(len(images), flags.test_images), desc="testing", leave=False, disable=None) as bar:
        report = model.test_report(images, flags.test_samples, flags.test_images, bar.update)
    held_out = images is not data
    write_versioned(
        trained.folder / REPORT,
        REPORT_FORMAT,
        {
            "iteration": int(trained.checkpoints()[-1].stem),
            "held_out": held_out,
            **dataclasses.asdict(report),
        },
    )
    kind = "test images" if held_out else "training images (the data has no test set)"
    print(f"\non {report.images:,} {kind}, in nats an image, kept in {trained.folder / REPORT}")
    print(f"  −bound     {report.negative_bound:.2f} ± {report.negative_bound_se:.2f}")
    print(
        f"  −log p(x)  {report.negative_log_likelihood:.2f} ± {report.negative_log_likelihood_se:.2f},"
        f" from {report.samples:,} importance samples"
    )
