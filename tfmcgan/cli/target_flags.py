"""The flags that name a density, shared by `vi` and `mcmc`."""

import math
from typing import TYPE_CHECKING, Any

from absl import flags as absl_flags

from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.errors import UserError
from tfmcgan.locations import check_export_folder
from tfmcgan.problems import PROBLEMS
from tfmcgan.target_names import MAX_DIM, parse_target_name

if TYPE_CHECKING:
    from tfmcgan.targets import Target


def define(flags: absl_flags.FlagValues) -> None:
    """Add --target, --dim, --start, --seed and --export."""
    absl_flags.DEFINE_string(
        "target",
        None,
        f"one of {', '.join(PROBLEMS)}; or FILE.py:FUNCTION, a log density in TensorFlow operations from a"
        " float64 [batch, D] tensor to [batch]. It may also name a pinned TFP joint distribution",
        flag_values=flags,
    )
    absl_flags.DEFINE_integer("dim", None, "D, for a function", 1, MAX_DIM, flag_values=flags)
    absl_flags.DEFINE_list(
        "start", None, "X1,X2,…, unconstrained; by default zero, or a built-in's own", flag_values=flags
    )
    absl_flags.DEFINE_string("export", None, "a folder to take the fit as a SavedModel", flag_values=flags)
    absl_flags.DEFINE_integer(
        "seed", 0, "the same seed gives the same draws", 0, 2**63 - 1, flag_values=flags
    )


def check(flags: absl_flags.FlagValues) -> None:
    """Refuse what can be refused without TensorFlow."""
    if not flags.target:
        raise UserError(f"give --target: FILE.py:FUNCTION, or one of {', '.join(PROBLEMS)}")
    parse_target_name(flags.target)
    _start(flags)
    if flags.export == "":
        raise UserError("--export must name a folder")
    if flags.export:
        check_export_folder(flags.export)


def load(flags: absl_flags.FlagValues) -> "Target":
    """Check the flags, start TensorFlow, and return the target."""
    check(flags)
    start_tensorflow()
    from tfmcgan.targets import as_target

    return as_target(flags.target, flags.dim, start=_start(flags))


def export(flags: absl_flags.FlagValues, model: Any) -> None:
    if flags.export:
        from tfmcgan import serving

        print(f"wrote {serving.export(model, flags.export)}")


def _start(flags: absl_flags.FlagValues) -> list[float] | None:
    if flags.start is None:
        return None
    try:
        start = [float(number) for number in flags.start]
    except ValueError:
        start = []
    if not start or not all(map(math.isfinite, start)):
        raise UserError(f"--start must be numbers with commas between, not {','.join(flags.start)!r}")
    return start
