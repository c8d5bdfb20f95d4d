"""The run folder: its settings, its lock and its checkpoints. Importing this does not load TensorFlow."""

import dataclasses
import importlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tfmcgan.errors import DAMAGED_ARRAY, UserError, first_line
from tfmcgan.files import atomic, sweep
from tfmcgan.formats import read_versioned, write_versioned
from tfmcgan.locations import RUN_CONFIG

RUN_FORMAT = 1
_MODELS = {"train": ("gan.model", "ChainGAN"), "vae": ("vi.vae", "HamiltonianVAE")}
_LOCK = ".lock"
_KEPT_CHECKPOINTS = 2
_BEFORE_ANY_WORK = {RUN_CONFIG, "checkpoints", "metrics.csv", "tensorboard"}


@dataclass(frozen=True)
class RunConfig:
    command: str
    """`train` or `vae`."""
    data: dict[str, Any]
    """Keyword arguments for `load_data`."""
    settings: dict[str, Any]
    """The model settings that the user gave."""
    seed: int = 0
    iterations: int | None = None
    minutes: float | None = None
    model: dict[str, Any] | None = None
    """Every setting, resolved once the data has been read."""
    fingerprint: str | None = None

    def __post_init__(self) -> None:
        kinds: dict[str, Any] = {
            "command": str,
            "data": dict,
            "settings": dict,
            "seed": int,
            "iterations": int | None,
            "minutes": int | float | None,
            "model": dict | None,
        }
        for name, kind in kinds.items():
            if not isinstance(getattr(self, name), kind):
                raise TypeError(f"{name} cannot be {getattr(self, name)!r}")
        _check_fields("data", self.data, {"source": str}, {"data_dir": str, "image_size": list})
        if self.model is not None:
            # Nothing else, such as a network for Keras to deserialise, may come in through this file.
            _check_fields("model", self.model, {"shape": list, "seed": int, "config": dict}, {})


def _check_fields(
    name: str, given: dict[str, Any], needed: dict[str, type], optional: dict[str, type]
) -> None:
    kinds = needed | optional
    for key in [*given, *needed]:
        if key not in kinds or not isinstance(given.get(key), kinds[key]):
            raise TypeError(f"{name} cannot have {key} {given.get(key)!r}")


@dataclass
class Progress:
    """How far a run has got. It is stored with each checkpoint."""

    iteration: int = 0
    seconds: float = 0.0
    log: list[dict[str, float]] = field(default_factory=list)

    def fraction(self, config: RunConfig) -> float:
        if config.iterations:
            return self.iteration / config.iterations
        return self.seconds / 60 / (config.minutes or float("inf"))


class Run:
    def __init__(self, folder: Path, config: RunConfig, *, writes: bool = False) -> None:
        self.folder, self.config = folder, config
        self.writes = writes
        """Whether this process holds the lock. Readers, and workers other than the chief, do not."""

    @classmethod
    def open(cls, folder: Path) -> "Run":
        path = folder / RUN_CONFIG
        if not path.is_file():
            raise UserError(f"there is no run in {folder}: it has no {RUN_CONFIG}")
        try:
            config = RunConfig(**read_versioned(path, RUN_FORMAT))
        except TypeError as error:
            raise UserError(f"{path} is damaged: {first_line(error)}") from error
        if config.command not in _MODELS:
            raise UserError(f"{path} is damaged: it names no known command")
        return cls(folder, config)

    @classmethod
    @contextmanager
    def create(cls, folder: Path, config: RunConfig, *, writes: bool = True) -> Iterator["Run"]:
        """Start a run in a new or empty folder, and hold its lock."""
        if not writes:
            yield cls(folder, config)
            return

        def refuse_if_used() -> None:
            names = {path.name for path in folder.glob("[!.]*")}
            if RUN_CONFIG in names:
                # One that stopped before its first checkpoint holds no work, and must not block a new try.
                if cls.open(folder).checkpoints() or names - _BEFORE_ANY_WORK:
                    raise UserError(
                        f"{folder} already holds a run: add --resume, or choose another --run_dir"
                    )
            elif names:
                raise UserError(f"{folder} is not empty: choose a new --run_dir")

        if folder.is_file():
            raise UserError(f"--run_dir {folder} is a file")
        folder.mkdir(parents=True, exist_ok=True)
        refuse_if_used()
        with _locked(folder):
            refuse_if_used()
            run = cls(folder, config, writes=True)
            run.update()
            yield run

    @classmethod
    @contextmanager
    def resume(cls, folder: Path, *, writes: bool = True) -> Iterator["Run"]:
        unlocked = cls.open(folder)
        if not writes:
            yield unlocked
            return
        with _locked(folder):
            for place in [folder, *folder.glob("*/")]:
                sweep(place)
            yield cls(folder, cls.open(folder).config, writes=True)

    def update(self, **changes: Any) -> None:
        self.config = dataclasses.replace(self.config, **changes)
        if self.writes:
            write_versioned(self.folder / RUN_CONFIG, RUN_FORMAT, dataclasses.asdict(self.config))

    @property
    def model_class(self) -> Any:
        module, name = _MODELS[self.config.command]
        return getattr(importlib.import_module(f"tfmcgan.{module}"), name)

    def checkpoints(self) -> list[Path]:
        return sorted(self.folder.glob("checkpoints/[0-9]*.npz"))

    def save(self, model: Any, progress: Progress) -> None:
        arrays = {name: variable.numpy() for name, variable in _variables(model).items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise diverged(progress)
        if not self.writes:
            return
        path = self.folder / "checkpoints" / f"{progress.iteration:09}.npz"
        path.parent.mkdir(exist_ok=True)
        with atomic(path) as draft:
            np.savez(draft, progress=json.dumps(dataclasses.asdict(progress)), **arrays)
        for old in self.checkpoints()[:-_KEPT_CHECKPOINTS]:
            old.unlink()

    def restore(self, model: Any) -> Progress:
        """Give `model` the newest checkpoint, with the optimiser's state if it is compiled."""
        if not (checkpoints := self.checkpoints()):
            return Progress()
        with checkpoints[-1].open("rb") as file:
            try:
                arrays = np.load(file, allow_pickle=False)
                for name, variable in _variables(model).items():
                    # The pool of chains grows with the number of devices, which may have changed.
                    fits = variable is not getattr(model, "pool", None)
                    variable.assign(arrays[name] if fits else np.resize(arrays[name], variable.shape))
                return Progress(**json.loads(arrays["progress"].item()))
            except (KeyError, OSError, *DAMAGED_ARRAY) as error:
                advice = "; delete it to use the one before" if len(checkpoints) > 1 else ""
                raise UserError(f"{checkpoints[-1]} is damaged{advice}") from error

    def rebuild_model(self) -> Any:
        try:
            return self.model_class.from_config(self.config.model)
        except (TypeError, ValueError) as error:
            raise UserError(f"{self.folder / RUN_CONFIG} is damaged: {first_line(error)}") from error

    def restore_model(self) -> Any:
        if not self.checkpoints():
            raise UserError(f"the run in {self.folder} has no checkpoint yet")
        model = self.rebuild_model()
        self.restore(model)
        return model


def diverged(progress: Progress) -> UserError:
    return UserError(
        f"training diverged to NaN at iteration {progress.iteration}, and any earlier checkpoint is kept. "
        "Start again with a lower --learning_rate"
    )


def _variables(model: Any) -> dict[str, Any]:
    groups = {"model": model.variables, "optimizer": model.optimizer.variables if model.compiled else []}
    return {
        f"{name}/{index}": variable for name, group in groups.items() for index, variable in enumerate(group)
    }


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The operating system drops this lock when the process dies, however it dies."""
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"another process is training in {folder}") from None
    try:
        yield
    finally:
        lock.release()
