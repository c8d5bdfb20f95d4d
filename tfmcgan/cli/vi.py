"""Fit a Gaussian followed by a Markov chain to a density, and report its bound, evidence and moments.

    tfmcgan vi --target beta_binomial --plot posterior.png
    tfmcgan vi --target model.py:log_prob --dim 25 --json --out draws.npy

With --transition hamiltonian or metropolis, the defaults are 2 steps of 4 leapfrog steps."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags as absl_flags
from tqdm import tqdm

from tfmcgan.cli import setting_flags, target_flags
from tfmcgan.errors import UserError, tensorflow_cause
from tfmcgan.files import FIGURE_SUFFIXES, atomic, check_output, save_figure
from tfmcgan.vi.config import RUNS, PosteriorConfig, check_runs


def define(flags: absl_flags.FlagValues) -> None:
    target_flags.define(flags)
    absl_flags.DEFINE_boolean("json", False, "print one JSON object in place of the table", flag_values=flags)
    absl_flags.DEFINE_string("out", None, "FILE.npy for an array of draws [draws, D]", flag_values=flags)
    absl_flags.DEFINE_integer(
        "draws", None, "rows in --out; by default a quarter of --runs", 1, flag_values=flags
    )
    absl_flags.DEFINE_integer("runs", RUNS, "runs of the fitted chain behind every figure", flag_values=flags)
    absl_flags.DEFINE_string(
        "plot",
        None,
        "where D is 2, draw the posterior over the density to a .png, .svg or .pdf",
        flag_values=flags,
    )
    setting_flags.define(flags, PosteriorConfig)


def _check_size(flags: absl_flags.FlagValues, config: PosteriorConfig, dim: int) -> None:
    config.check_dim(dim)
    check_runs(flags.runs, dim)
    if flags.plot is not None and dim != 2:
        raise UserError(f"--plot needs a target of 2 dimensions, not {dim}")


def _fit(target: Any, settings: dict[str, Any], seed: int) -> Any:
    import keras

    from tfmcgan.vi.posterior import MCVI

    model = MCVI.for_target(target, seed=seed, **settings)
    with tqdm(total=model.config.epochs, desc="fitting", unit="epoch", leave=False, disable=None) as bar:
        model.fit(verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: bar.update())])
    return model


def _write(flags: absl_flags.FlagValues, paths: dict[str, Path], model: Any, summary: Any) -> None:
    if "out" in paths:
        with atomic(paths["out"]) as draft, draft.open("wb") as file:
            np.save(file, summary.resample(flags.draws or flags.runs // 4, flags.seed))
        print(f"wrote {paths['out']}")
    if "plot" in paths:
        save_figure(model.figure(seed=flags.seed), paths["plot"])
        print(f"wrote {paths['plot']}")
    # A server would switch to the new version at once.
    if not summary.diverged:
        target_flags.export(flags, model)


def run(flags: absl_flags.FlagValues) -> None:
    target_flags.check(flags)
    settings = setting_flags.given(flags, PosteriorConfig)
    config = PosteriorConfig.of(**settings)
    paths = {
        name: check_output(getattr(flags, name), *suffixes)
        for name, suffixes in {"out": [".npy"], "plot": FIGURE_SUFFIXES}.items()
        if flags[name].value is not None
    }
    if flags.draws and flags.out is None:
        raise UserError("--draws goes with --out FILE.npy")
    if flags.draws and flags.draws > flags.runs:
        raise UserError(f"{flags.draws:,} draws need at least as many --runs, not {flags.runs:,}")
    _check_size(flags, config, flags.dim or 2)
    target = target_flags.load(flags)
    _check_size(flags, config, target.dim)

    import tensorflow as tf

    try:
        # Whatever the user's function prints must not spoil the JSON.
        with redirect_stdout(sys.stderr):
            model = _fit(target, settings, flags.seed)
            summary = model.summarise(flags.runs, flags.seed)
    except tf.errors.OpError as error:
        raise UserError(f"{target.name} failed while it was fitted: {tensorflow_cause(error)}") from error
    print(json.dumps(summary.as_json(), allow_nan=False) if flags.json else summary.table(), flush=True)
    with redirect_stdout(sys.stderr if flags.json else sys.stdout):
        _write(flags, paths, model, summary)
    if summary.diverged:
        raise UserError(str(summary.problem))
    if summary.problem:
        print(f"warning: {summary.problem}", file=sys.stderr)
