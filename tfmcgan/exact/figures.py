"""Trace and pair plots of draws. No TensorFlow."""

import itertools

import numpy as np
from matplotlib.figure import Figure

from tfmcgan.exact.draws import Draws

_MOST_COLUMNS = 6
_MOST_CHAINS = 4


def _shown(draws: Draws) -> list[int]:
    """The columns to draw: all of them, or those that mixed worst."""
    worst = sorted(draws.summary, key=lambda label: draws.summary[label].ess)[:_MOST_COLUMNS]
    return sorted(map(draws.labels.index, worst))


def _title(draws: Draws, figure: Figure) -> None:
    if len(draws.summary) > _MOST_COLUMNS:
        figure.suptitle(f"The {_MOST_COLUMNS} of {len(draws.summary)} coordinates that mixed worst")


def traces(draws: Draws) -> Figure:
    """Each coordinate against the step, and its histogram, for the chains that accepted least."""
    columns = _shown(draws)
    chains = np.argsort(draws.accepted.mean(1))[:_MOST_CHAINS]
    steps = np.arange(0, draws.values.shape[1], -(-draws.values.shape[1] // 1000))
    figure = Figure(figsize=(10, 0.8 + 1.6 * len(columns)), layout="constrained")
    rows = figure.subplots(len(columns), 2, squeeze=False, sharey="row", width_ratios=[5, 1])
    for column, (trace, histogram) in zip(columns, rows, strict=True):
        for chain in chains:
            values = draws.values[chain, :, column]
            trace.plot(steps, values[steps], ".", markersize=2, label=f"chain {chain}")
            histogram.hist(values[np.isfinite(values)], 50, histtype="step", orientation="horizontal")
        trace.set_ylabel(draws.labels[column], parse_math=False)
        histogram.set_xticks([])
    rows[-1, 0].set_xlabel("draw")
    figure.legend(handles=rows[0, 0].lines, loc="outside lower center", ncols=len(chains), markerscale=4)
    _title(draws, figure)
    return figure


def pairs(draws: Draws) -> Figure:
    """Each coordinate's histogram, and a scatter plot of each pair, over all chains."""
    columns = _shown(draws)
    pooled = draws.values.reshape(-1, len(draws.labels))
    points = pooled[np.random.default_rng(0).choice(len(pooled), min(len(pooled), 10_000), replace=False)]
    points = points[np.isfinite(points).all(1)]
    side = max(6, 1.9 * len(columns))
    figure = Figure(figsize=(side, side), layout="constrained")
    grid = figure.subplots(len(columns), len(columns), squeeze=False, sharex="col")
    for (row, y), (place, x) in itertools.product(enumerate(columns), repeat=2):
        axes = grid[row, place]
        if place > row:
            axes.remove()
        elif place == row:
            axes.hist(points[:, x], 80)
            axes.set_yticks([])
        else:
            axes.plot(points[:, x], points[:, y], ".", markersize=1.5, alpha=0.3, rasterized=True)
            axes.tick_params(labelleft=place == 0)
    for place, column in enumerate(columns):
        grid[-1, place].set_xlabel(draws.labels[column], parse_math=False)
        if place:
            grid[place, 0].set_ylabel(draws.labels[column], parse_math=False)
    _title(draws, figure)
    return figure
