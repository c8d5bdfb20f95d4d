"""Train an adversarial Markov chain, and export it.

The defaults shown are for --recipe fast and --arch mlp on MNIST. Each run's config.json has its own.
"""

import shlex

from absl import flags as absl_flags

from tfmcgan.cli import run_flags, setting_flags
from tfmcgan.config import ChainConfig


def define(flags: absl_flags.FlagValues) -> None:
    run_flags.define(flags, ChainConfig)


def run(flags: absl_flags.FlagValues) -> None:
    if flags["arch"].present and not flags.resume:
        # Settings that contradict each other are refused before anything is loaded.
        ChainConfig.resolve(**setting_flags.given(flags, ChainConfig))
    trained, _, _ = run_flags.train("train", flags, ChainConfig)
    if trained.writes:
        print(f"  tfmcgan evaluate --model {shlex.quote(str(trained.folder))} --out report")
