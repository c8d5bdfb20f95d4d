"""The flags of a command that reads a model and writes something."""

from absl import flags as absl_flags

from tfmcgan.errors import UserError
from tfmcgan.locations import MODEL_HELP, locate


def define(flags: absl_flags.FlagValues, out: str) -> None:
    absl_flags.DEFINE_string("model", None, MODEL_HELP, flag_values=flags)
    absl_flags.DEFINE_string("out", None, out, flag_values=flags)


def check(flags: absl_flags.FlagValues) -> None:
    for name in ("model", "out"):
        if not flags[name].value:
            raise UserError(f"--{name} is required: {flags[name].help}")
    locate(flags.model)
