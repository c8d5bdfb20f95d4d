"""Running chains from noise and from data, and keeping what the measurements need."""

import logging
import math
import time
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tfmcgan.data import Data
from tfmcgan.errors import UserError
from tfmcgan.evaluation.yardstick import Yardstick

JUDGED_STEP = 50
"""The step at which quality is judged, and at which `tfmcgan sample` stops by default."""
_KEPT_IMAGES, _KEPT_VECTORS = 100, 1000
_FEWEST_CHAINS = 8

_log = logging.getLogger(__name__)


class Sampler(Protocol):
    """What an evaluation needs of a model. `tfmcgan.load` gives one."""

    name: str
    shape: tuple[int, ...]

    def sample(self, n: int, steps: int, seed: int) -> np.ndarray: ...

    def run(self, x: np.ndarray, steps: int, seed: int, first_step: int) -> np.ndarray: ...


class Runner:
    """Runs a model, and notes when it diverges, so that the measurements only ever see finite states."""

    def __init__(self, model: Sampler, data: Data, seed: int) -> None:
        shape = tuple(model.shape)
        if shape != data.shape:
            resizable = data.is_image and shape[2:] == data.shape[2:]
            hint = f"; if that is the right data, add --image_size {shape[0]}x{shape[1]}" if resizable else ""
            raise UserError(f"{model.name} has shape {shape}, but {data.source} has shape {data.shape}{hint}")
        self._model, self._seed = model, seed
        reach = 1e4 * (np.abs(data.mean).max() + data.sd.max())
        self._limit = np.float32(min(reach, np.finfo(np.float32).max))
        self.diverged_by: int | None = None
        # A model that has no chain to run says so now, before the long work.
        self.run(self.start(2), 0, 1)

    def start(self, count: int) -> np.ndarray:
        return self._finite(self._model.sample(count, steps=0, seed=self._seed), 0)

    def run(self, x: np.ndarray, first: int, last: int, stream: int = 0) -> np.ndarray:
        """Move `x` from step `first` to step `last`. Each `stream` has noise of its own."""
        moved = self._model.run(x, steps=last - first, seed=self._seed + stream, first_step=first)
        return self._finite(moved, last)

    def _finite(self, x: np.ndarray, step: int) -> np.ndarray:
        if not -self._limit <= np.min(x) <= np.max(x) <= self._limit:
            self.diverged_by = min(step, self.diverged_by or step)
            x = np.nan_to_num(x).clip(-self._limit, self._limit)
        return np.asarray(x, np.float32)


class Stage(NamedTuple):
    """The chains around one step. Late stages have few chains, and look at each several times."""

    step: int
    spacing: float
    """Steps between looks."""
    from_noise: np.ndarray
    """Features [looks, chains, d]."""
    from_data: np.ndarray
    examples: np.ndarray
    """The states of the first chains from noise at `step`."""


@dataclass
class Walk:
    stages: list[Stage]
    samples: np.ndarray
    """The states of all chains from noise at `JUDGED_STEP`."""
    settled: np.ndarray
    """Those of the chains from data."""
    chain_steps_per_second: float


def checkpoints(steps: int) -> list[int]:
    """1, 2, 5, 10, 20, … and `steps` itself."""
    round_numbers = (digit * 10**power for power in range(len(str(steps))) for digit in (1, 2, 5))
    return [step for step in round_numbers if step < steps] + [steps]


def _width(chains: int, step: int) -> int:
    """How many chains go on to `step`. The long horizon would cost 200 times the short one with them all."""
    thinning = 8 if step <= 200 else 32 if step <= 1000 else 128
    return max(math.ceil(chains / thinning), _FEWEST_CHAINS)


def walk(runner: Runner, yardstick: Yardstick, chains: int, count: int, steps: int) -> Walk:
    """Run `chains` chains from noise and `count` from held-out data. A stage sees `count` states of each."""
    # One batch holds both kinds, since small batches cost more for each chain.
    x = np.concatenate([runner.start(chains), yardstick.held_out.first(count).take()])
    kept = _KEPT_IMAGES if yardstick.data.is_image else _KEPT_VECTORS
    stages, now, seconds = [], 0, 0.0
    for step in checkpoints(JUDGED_STEP):
        started = time.perf_counter()
        x, now = runner.run(x, now, step), step
        seconds += time.perf_counter() - started
        from_noise, from_data = (yardstick.look(part).features[None] for part in (x[:count], x[chains:]))
        stages.append(Stage(step, 1, from_noise, from_data, x[: min(chains, kept)].copy()))
    result = Walk(stages, x[:chains], x[chains:], len(x) * JUDGED_STEP / seconds)

    width = chains
    for step in checkpoints(steps)[len(stages) :]:
        if step > 1000 or step == steps:
            _log.info("running chains to step %s", f"{step:,}")
        narrower = min(_width(chains, step), count)
        x, width = np.concatenate([x[:narrower], x[width : width + narrower]]), narrower
        window = step - max(now, step // 2)
        looks = min(math.ceil(count / width), window)
        embedded = []
        for then in step - np.arange(looks)[::-1] * window // looks:
            x, now = runner.run(x, now, int(then)), int(then)
            embedded.append(yardstick.look(x).features)
        from_noise, from_data = np.split(np.array(embedded), 2, axis=1)
        stages.append(Stage(step, window / looks, from_noise, from_data, x[: min(width, kept)]))
    return result
