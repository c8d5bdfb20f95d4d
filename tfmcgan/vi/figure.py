"""Draws of a posterior in the plane, over the true density. No TensorFlow."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import softmax

_GRID = 240
_MASSES = (0.99, 0.9, 0.5)


def overlay(draws: np.ndarray, log_prob: Callable[[np.ndarray], np.ndarray], labels: Sequence[str]) -> Figure:
    """Scatter `draws` [n, 2] under the contours that hold most of the density's mass in view."""
    draws = draws[np.isfinite(draws).all(1)]
    low, high = np.quantile(draws, [0.001, 0.999], axis=0)
    # A wide margin shows mass that the draws have missed.
    margin = (high - low) * 0.4
    x, y = np.meshgrid(*np.linspace(low - margin, high + margin, _GRID).T)
    heights = np.concatenate([log_prob(np.column_stack(row)) for row in zip(x, y, strict=True)])
    mass = softmax(np.where(np.isfinite(heights), heights, -np.inf))
    ranked = np.sort(mass)[::-1]
    levels = np.unique(ranked[np.searchsorted(np.cumsum(ranked), _MASSES)])

    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.subplots()
    (dots,) = axes.plot(*draws.T, ".", markersize=2, alpha=0.35, rasterized=True, label="unweighted draws")
    axes.contour(x, y, mass.reshape(x.shape), levels, colors="black", linewidths=0.9)
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    axes.set_xlabel(labels[0], parse_math=False)
    axes.set_ylabel(labels[1], parse_math=False)
    line = Line2D([], [], color="black", label="true density: 50, 90 and 99% of its mass in view")
    figure.legend(handles=[dots, line], loc="outside lower center", markerscale=4)
    return figure
