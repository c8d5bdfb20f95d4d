"""The draws of a run, with their summary and their files. No TensorFlow."""

import dataclasses
import functools
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tfmcgan.exact.diagnostics import Column, diagnose
from tfmcgan.exact.limits import DRAWS_SUFFIXES
from tfmcgan.files import atomic, check_output
from tfmcgan.lazy import arviz

FORMAT_VERSION = 1
MAX_R_HAT = 1.01
MIN_ESS = 400


@dataclasses.dataclass(frozen=True, eq=False)
class Draws:
    values: np.ndarray
    """float64 [chains, draws, dim], in the target's own, constrained, units."""
    accepted: np.ndarray
    """[chains, draws]: whether the learned move was accepted."""
    labels: tuple[str, ...]
    structural: np.ndarray | None = None
    """[dim]: true for a value that is constant by construction, and so cannot mix."""

    @functools.cached_property
    def summary(self) -> dict[str, Column]:
        """Mean, sd, effective sample size and R-hat by label, for every value that can vary."""
        varies = np.ones(len(self.labels), bool) if self.structural is None else ~self.structural
        rows = zip(self.labels, diagnose(self.values), varies, strict=True)
        return {label: column for label, column, shown in rows if shown}

    @property
    def problem(self) -> str | None:
        """Why the chains cannot be said to have mixed, or None."""
        label, column = min(self.summary.items(), key=lambda item: item[1].ess)
        if column.ess == 0:
            return f"{label} is frozen, or not finite, in at least one chain"
        worst_label, worst = max(self.summary.items(), key=lambda item: item[1].r_hat)
        if not worst.r_hat <= MAX_R_HAT:
            return f"R-hat of {worst_label} is {worst.r_hat:.3f}, above {MAX_R_HAT}"
        if not column.ess >= MIN_ESS:
            return f"the effective sample size of {label} is {column.ess:.0f}, below {MIN_ESS}"
        return None

    def table(self) -> str:
        """The summary as text, with the acceptance under it."""
        width = max(map(len, self.summary))
        lines = [f"{'':{width}} {'mean':>13} {'sd':>11} {'ESS':>11} {'R-hat':>7}"]
        lines += [
            f"{label:{width}} {row.mean:13.7g} {row.sd:11.4g} {row.ess:11,.0f} {row.r_hat:7.3f}"
            for label, row in self.summary.items()
        ]
        chains, draws = self.accepted.shape
        return "\n".join(
            [*lines, f"acceptance {self.accepted.mean():.3f}, over {chains:,} × {draws:,} draws"]
        )

    def save(self, path: str | Path) -> None:
        """Write a NumPy array (.npy), or a file that `arviz.from_netcdf` opens (.nc)."""
        path = check_output(path, *DRAWS_SUFFIXES)
        with atomic(path) as draft:
            if path.suffix.lower() == ".npy":
                with draft.open("wb") as file:
                    np.save(file, self.values)
            else:
                self.to_arviz().to_netcdf(str(draft), compress=False)

    def to_arviz(self) -> Any:
        """An `arviz.InferenceData` whose posterior is `x`, with one `parameter` for each label."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "More chains")
            return arviz().from_dict(
                {"x": self.values},
                sample_stats={"accepted": self.accepted},
                coords={"parameter": list(self.labels)},
                dims={"x": ["parameter"]},
                attrs={"inference_library": "tfmcgan", "format_version": FORMAT_VERSION},
            )
