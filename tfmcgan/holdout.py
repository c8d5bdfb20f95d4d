"""Which examples an evaluation compares samples with, and which it sets aside to find the floor."""

from dataclasses import dataclass

import numpy as np

from tfmcgan.data import Data
from tfmcgan.errors import UserError

FEWEST_EXAMPLES = 12
_MOST_REFERENCE = 60_000
_MOST_HELD_OUT = 10_000


@dataclass(frozen=True)
class Part:
    """Some rows of a data set, in random order, so that the first few are a fair sample."""

    data: Data
    rows: np.ndarray

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> np.ndarray | None:
        return None if self.data.labels is None else self.data.labels[self.rows]

    def first(self, count: int) -> "Part":
        return Part(self.data, self.rows[:count])

    def take(self) -> np.ndarray:
        return self.data.take(self.rows)


def split(data: Data) -> tuple[Part, Part]:
    """(reference, held out). The data's test split is held out, or else a third of the data itself."""
    if len(data) < FEWEST_EXAMPLES:
        raise UserError(
            f"an evaluation needs at least {FEWEST_EXAMPLES} examples; {data.source} has {len(data)}"
        )
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(data))
    aside = min(len(data) // 3, _MOST_HELD_OUT)
    test = data.test
    # A tiny test split would limit every sample count to its own size.
    if test is not None and len(test) >= min(aside, 1000) and (test.labels is None) == (data.labels is None):
        return Part(data, rows[:_MOST_REFERENCE]), Part(test, rng.permutation(len(test))[:_MOST_HELD_OUT])
    return Part(data, rows[aside:][:_MOST_REFERENCE]), Part(data, rows[:aside])
