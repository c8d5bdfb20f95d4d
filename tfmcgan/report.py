"""An evaluation as one self-contained page, beside its metrics."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from tfmcgan import figures
from tfmcgan.files import atomic
from tfmcgan.formats import write_versioned
from tfmcgan.pictures import SHOWN_STEPS, grid
from tfmcgan.report_folder import FORMAT, METRICS, PAGE

_WIDEST_PICTURE = 1400
_PAIRS = 10


class Gallery(NamedTuple):
    """The states that the page shows."""

    data: np.ndarray
    states: dict[int, np.ndarray]
    """The same chains from noise, at each step."""
    film: np.ndarray
    """[steps, chains, ...]: the first half of the chains from noise, the rest from data."""
    neighbours: np.ndarray
    """[2, n, ...]: samples and their nearest training examples, closest first."""


def _address(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _chart(figure: Figure) -> str:
    svg = io.BytesIO()
    # Text stays text, so the browser draws class names in scripts that Matplotlib's font lacks.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return _address("svg+xml", svg)


def _sheet(images: np.ndarray, columns: int | None = None) -> str:
    png, picture = io.BytesIO(), grid(images, columns)
    picture.thumbnail((_WIDEST_PICTURE, _WIDEST_PICTURE))
    picture.save(png, "png")
    return _address("png", png)


def _rows(rows: np.ndarray) -> str:
    return _sheet(np.concatenate(rows), rows.shape[1])


def _pictures(gallery: Gallery) -> dict[str, Any]:
    last = max(gallery.states)
    shown = {step: states for step, states in gallery.states.items() if step in (*SHOWN_STEPS, last)}
    if gallery.data.ndim == 2:
        clouds = {step: _chart(figures.cloud(states, gallery.data)) for step, states in shown.items()}
        return {"steps": clouds, "traces": _chart(figures.traces(gallery.film))}
    count = 100 if max(gallery.data.shape[1:3]) <= 32 else 36
    from_noise, from_data = np.split(gallery.film.swapaxes(0, 1), 2)
    middle = max(0, (gallery.neighbours.shape[1] - _PAIRS) // 2)
    return {
        "steps": {step: _sheet(states[:count]) for step, states in shown.items()},
        "data": _sheet(gallery.data[:count]),
        "film_from_noise": _rows(from_noise),
        "film_from_data": _rows(from_data),
        "closest": _rows(gallery.neighbours[:, :_PAIRS]),
        "typical": _rows(gallery.neighbours[:, middle : middle + _PAIRS]),
    }


def _charts(metrics: dict[str, Any]) -> dict[str, str]:
    drawn = {
        "distance": figures.distance(metrics["curve"]),
        "meeting": figures.meeting(metrics["curve"]),
        "autocorrelation": figures.autocorrelation(metrics["mixing"]["autocorrelation"]),
    }
    if metrics["classes"]:
        names = metrics["classes"]["names"]
        drawn["matrix"] = figures.transition_matrix(metrics["transitions"]["matrix"], names)
        drawn["visits"] = figures.visits(metrics["single_chain"]["classes"], names)
    return {name: _chart(figure) for name, figure in drawn.items()}


def render(metrics: dict[str, Any], gallery: Gallery) -> str:
    """The page, with every picture inside it and every name escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfmcgan", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,.0f}".format,
        "percent": "{:z.1%}".format,
        "figure": lambda value: f"{value:,.0f}" if value >= 1000 else f"{value:.3g}",
    }
    return environment.get_template(PAGE).render(
        metrics, charts=_charts(metrics), pictures=_pictures(gallery)
    )


def write(folder: Path, metrics: dict[str, Any], gallery: Gallery) -> None:
    """Write the two files, and leave the rest of `folder` alone."""
    page = render(metrics, gallery)
    folder.mkdir(parents=True, exist_ok=True)
    with atomic(folder / PAGE) as draft:
        # File names need not be valid Unicode.
        draft.write_text(page, encoding="utf-8", errors="replace")
        write_versioned(folder / METRICS, FORMAT, metrics)
