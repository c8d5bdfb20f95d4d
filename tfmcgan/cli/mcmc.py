"""Train an exact sampler for a density, then draw from it and say whether the chains mixed.

    tfmcgan mcmc --target mog6 --out draws.npy --pairs pairs.png
    tfmcgan mcmc --target model.py:log_prob --dim 25 --out draws.nc

If the chains have not mixed, the draws are still written, and the exit status is 1."""

import sys
from typing import Any

from absl import flags as absl_flags

from tfmcgan.cli import target_flags
from tfmcgan.errors import UserError
from tfmcgan.exact import limits
from tfmcgan.files import FIGURE_SUFFIXES, check_output, save_figure


def define(flags: absl_flags.FlagValues) -> None:
    target_flags.define(flags)
    absl_flags.DEFINE_string(
        "out", None, "FILE.npy for an array [chains, draws, dim], or FILE.nc for ArviZ", flag_values=flags
    )
    absl_flags.DEFINE_integer("chains", limits.CHAINS, "chains to run side by side", 1, flag_values=flags)
    absl_flags.DEFINE_integer("draws", limits.DRAWS, "draws to keep from each chain", 1, flag_values=flags)
    absl_flags.DEFINE_float(
        "spread", limits.SPREAD, "look for modes in a Gaussian of this sd around the start", flag_values=flags
    )
    absl_flags.DEFINE_string("traces", None, "draw trace plots to a .png, .svg or .pdf", flag_values=flags)
    absl_flags.DEFINE_string("pairs", None, "draw pair plots to a .png, .svg or .pdf", flag_values=flags)


def run(flags: absl_flags.FlagValues) -> None:
    target_flags.check(flags)
    if not flags.out:
        raise UserError("give --out FILE.npy or --out FILE.nc")
    out = check_output(flags.out, *limits.DRAWS_SUFFIXES)
    plots = {
        kind: check_output(name, *FIGURE_SUFFIXES)
        for kind, name in {"traces": flags.traces, "pairs": flags.pairs}.items()
        if name is not None
    }
    if len({path.resolve() for path in plots.values()}) < len(plots):
        raise UserError("--traces and --pairs name the same file")
    limits.check_search(flags.dim or 1, flags.spread)
    limits.check_size(flags.chains, flags.draws, flags.dim or 1)
    target = target_flags.load(flags)
    limits.check_size(flags.chains, flags.draws, len(target.labels))

    import keras

    from tfmcgan.exact.sampler import LearnedSampler

    def report(epoch: int, logs: dict[str, Any]) -> None:
        print(f"epoch {epoch + 1}: acceptance {logs['acceptance']:.2f}", file=sys.stderr)

    sampler = LearnedSampler(target, spread=flags.spread, seed=flags.seed)
    sampler.fit(
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=report)] if sys.stderr.isatty() else []
    )
    draws = sampler.sample(flags.draws, flags.chains, flags.seed)
    draws.save(out)
    print(f"{draws.table()}\neach step: {sampler.moves}\nwrote {out}")
    for kind, path in plots.items():
        from tfmcgan.exact import figures

        save_figure(getattr(figures, kind)(draws), path)
        print(f"wrote {path}")
    if draws.problem:
        raise UserError(
            f"the chains have not mixed: {draws.problem}. The draws are in {out}; ask for more --draws,"
            " or reparameterise"
        )
    target_flags.export(flags, sampler)
