"""Charts of an evaluation's metrics, as Matplotlib figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

_MOST_NAMED_CLASSES = 20
_NOISE, _DATA, _GUIDE = "#1f6fb2", "#d9730d", "#555555"


def _chart(x_label: str, y_label: str, height: float = 3.1) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.8, height), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _over_time(steps: Sequence[int], y_label: str, lines: dict[str, Sequence[float]]) -> Figure:
    """Solid lines, and a last dashed one to read them against."""
    figure, axes = _chart("step", y_label)
    *measured, guide = lines
    # A logarithmic axis has no zero.
    least = 1e-6 * (np.max(list(lines.values())) or 1)
    for label, colour in zip(measured, (_NOISE, _DATA), strict=False):
        axes.loglog(steps, np.maximum(lines[label], least), "o-", markersize=4, color=colour, label=label)
    axes.loglog(steps, np.maximum(lines[guide], least), "--", color=_GUIDE, label=guide)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    if np.ptp(np.log10(axes.get_ylim())) < 3:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, columnspacing=1.2, handlelength=1.6)
    return figure


def distance(curve: dict[str, Any]) -> Figure:
    """The distance to the data against time, from both starts, above the floor."""
    lines = {
        "from noise": curve["from_noise"],
        "from data": curve["from_data"],
        "held-out data": curve["floor"],
    }
    return _over_time(curve["step"], "Fréchet distance to the data", lines)


def meeting(curve: dict[str, Any]) -> Figure:
    """The distance between the two kinds of chain, against what chance allows."""
    lines = {"noise against data": curve["between"], "limit of chance": curve["chance"]}
    return _over_time(curve["step"], "Fréchet distance between chains", lines)


def autocorrelation(values: Sequence[float]) -> Figure:
    figure, axes = _chart("lag, in steps", "autocorrelation")
    axes.axhline(0, color=_GUIDE, linewidth=0.8)
    axes.plot(values, "o-", markersize=3, color=_NOISE)
    axes.set_ylim(min(-0.05, min(values) - 0.05), 1.05)
    return figure


def _name_classes(axis: Any, names: Sequence[str], **style: Any) -> None:
    if len(names) > _MOST_NAMED_CLASSES:
        axis.set_major_locator(MaxNLocator(integer=True))
        return
    short = [name if len(name) <= 14 else name[:13] + "…" for name in names]
    # A name with dollar signs is not a formula, and one with control characters is not valid SVG.
    printable = ["".join(letter if letter.isprintable() else "?" for letter in name) for name in short]
    axis.set_ticks(range(len(names)), printable, parse_math=False, **style)


def transition_matrix(matrix: Sequence[Sequence[float]], names: Sequence[str]) -> Figure:
    """The paper's Figure 4."""
    figure, axes = _chart("class before", "class after", height=4.4)
    values = np.array(matrix)
    image = axes.imshow(values, cmap="Blues", vmin=0, interpolation="none")
    _name_classes(axes.xaxis, names, rotation=90 if max(map(len, names)) > 2 else 0)
    _name_classes(axes.yaxis, names)
    if len(names) > 12:
        figure.colorbar(image, shrink=0.8)
        return figure
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value > 0.55 * values.max() else "black"
        axes.text(
            column, row, f"{value:.2f}".removeprefix("0"), ha="center", va="center", size=8, color=colour
        )
    return figure


def visits(classes: Sequence[int], names: Sequence[str]) -> Figure:
    """The class of one chain at each step."""
    figure, axes = _chart("step", "class")
    axes.plot(range(1, len(classes) + 1), classes, "|", markersize=7, color=_NOISE)
    axes.set_ylim(len(names) - 0.5, -0.5)
    _name_classes(axes.yaxis, names)
    return figure


def cloud(vectors: np.ndarray, data: np.ndarray) -> Figure:
    """The first two coordinates of some states, over those of the data. One coordinate is a histogram."""
    if data.shape[1] == 1:
        figure, axes = _chart("value", "density")
        edges = np.histogram_bin_edges(np.concatenate([vectors, data]).astype(float), 40).tolist()
        axes.hist(data[:, 0], edges, density=True, color="#bbbbbb")
        axes.hist(vectors[:, 0], edges, density=True, histtype="step", color=_NOISE)
    else:
        figure, axes = _chart("", "")
        axes.scatter(data[:, 0], data[:, 1], s=8, color="#bbbbbb", linewidths=0, rasterized=True)
        axes.scatter(vectors[:, 0], vectors[:, 1], s=8, color=_NOISE, linewidths=0, rasterized=True)
    figure.set_size_inches(3, 2.8)
    axes.locator_params(nbins=4)
    return figure


def traces(film: np.ndarray) -> Figure:
    """The first coordinate of chains [steps, chains, d]: the first half from noise, the rest from data."""
    figure, axes = _chart("step", "first coordinate")
    for part, colour in zip(np.split(film[..., 0], 2, axis=1), (_NOISE, _DATA), strict=True):
        axes.plot(part, color=colour, linewidth=1, alpha=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
