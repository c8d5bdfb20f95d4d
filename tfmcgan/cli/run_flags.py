"""What `train` and `vae` share: the flags of a run folder, and the way from them to a trained model."""

import dataclasses
import math
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from absl import flags as absl_flags

from tfmcgan import cluster
from tfmcgan.cli import data_flags, setting_flags
from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.errors import UserError
from tfmcgan.files import user_path
from tfmcgan.runs import Run, RunConfig
from tfmcgan.settings import Settings

_LARGEST_SEED = 2**31 - 1


def define(flags: absl_flags.FlagValues, settings: type[Settings]) -> None:
    absl_flags.DEFINE_string(
        "run_dir", None, "the run's folder; by default a new one in runs/", flag_values=flags
    )
    absl_flags.DEFINE_boolean("resume", False, "continue the run in --run_dir", flag_values=flags)
    absl_flags.DEFINE_integer(
        "iterations", None, "train to this many in all", lower_bound=1, flag_values=flags
    )
    absl_flags.DEFINE_float(
        "minutes", None, "train for this long in all; the default suits the model", flag_values=flags
    )
    absl_flags.DEFINE_integer(
        "seed", 0, "of the weights, batches and noise", 0, _LARGEST_SEED, flag_values=flags
    )
    data_flags.define(flags)
    setting_flags.define(flags, settings)


def _budget(flags: absl_flags.FlagValues) -> dict[str, Any]:
    if flags.iterations is not None and flags.minutes is not None:
        raise UserError("give --iterations or --minutes, not both")
    if flags.minutes is not None and not 0 < flags.minutes < math.inf:
        raise UserError(f"--minutes must be a positive number, not {flags.minutes:g}")
    budget = {"iterations": flags.iterations, "minutes": flags.minutes}
    return budget if any(budget.values()) else {}


def _new_folder(name: str) -> Path:
    folder = Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    while folder.exists():
        folder = folder.with_name(folder.name + "x")
    return folder


def _refuse_changes(run: Run, command: str, flags: absl_flags.FlagValues, given: dict[str, Any]) -> None:
    """Repeating the first command's flags is fine. Changing one would silently make a different run."""
    config = run.config
    if config.command != command:
        raise UserError(f"{run.folder} is a run of `tfmcgan {config.command}`: resume it with that command")
    stored = {"seed": config.seed, **config.data, **config.settings, **(config.model or {}).get("config", {})}
    typed = given | ({"seed": flags.seed} if flags["seed"].present else {})
    if flags.image_size is not None:
        typed["image_size"] = data_flags.options(flags, config.data["source"])["image_size"]
    for name, value in typed.items():
        # Until the data has been read, a default is not known.
        if stored.get(name) != value and (config.model or name in stored):
            began = f"with --{name} {stored[name]}" if name in stored else f"without --{name}"
            raise UserError(f"{run.folder} began {began}, and --resume cannot change it")


@contextmanager
def _opened(command: str, flags: absl_flags.FlagValues, settings: type[Settings]) -> Iterator[Run]:
    given, budget = setting_flags.given(flags, settings), _budget(flags)
    if flags.run_dir == "" or (flags.resume and flags.run_dir is None):
        raise UserError("--run_dir must name the run's folder")
    if flags.resume:
        with Run.resume(user_path(flags.run_dir), writes=cluster.is_chief()) as run:
            _refuse_changes(run, command, flags, given)
            # The data may have moved. Training checks that it is still the same.
            data = run.config.data | data_flags.options(flags, run.config.data["source"])
            chosen = run.config.settings | given
            run.config = dataclasses.replace(run.config, data=data, settings=chosen, **budget)
            yield run
    else:
        name = given.get("arch", "chain") if command == "train" else command
        folder = user_path(flags.run_dir) if flags.run_dir else _new_folder(name)
        config = RunConfig(command, data_flags.options(flags), given, flags.seed, **budget)
        source = Path(config.data["source"])
        if source.is_absolute() and folder.resolve().is_relative_to(source.resolve()):
            raise UserError(f"{folder} is inside the data, where its pictures would join it: set --run_dir")
        with Run.create(folder, config, writes=cluster.is_chief()) as run:
            yield run


def train(command: str, flags: absl_flags.FlagValues, settings: type[Settings]) -> tuple[Run, Any, Any]:
    """Train as the flags say, and tell the user where the results are. Returns the run, model and data."""
    with _opened(command, flags, settings) as run:
        start_tensorflow()
        # A cluster must be joined before anything else uses TensorFlow.
        strategy = cluster.strategy()
        from tfmcgan import training
        from tfmcgan.data import load_data

        data = load_data(**run.config.data)
        if run.writes:
            print(data, *data.notes, f"training in {run.folder}", sep="\n", flush=True)
        model, progress, exported = training.train(run, data, strategy)
    if run.writes:
        print(f"{progress.iteration:,} iterations in {progress.seconds / 60:.1f} minutes")
        print(f"  picture     {run.folder / training.PICTURE}\n  SavedModel  {exported}")
        print(f"next, try\n  tfmcgan sample --model {shlex.quote(str(run.folder))} --out samples.png")
    return run, model, data
