"""Samples as pictures."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_GAP = 2
_GAP_SHADE = 64
_CAPTION_WIDTH = 90
SHOWN_STEPS = (1, 2, 5, 10, 20, 50)
"""The steps in the paper's Figures 1–3."""


def as_bytes(images: np.ndarray) -> np.ndarray:
    """Images in 0..1 as 0..255."""
    if images.dtype == np.uint8:
        return images
    return np.rint(np.nan_to_num(images).clip(0, 1) * 255).astype(np.uint8)


def grid_size(count: int, shape: Sequence[int], columns: int) -> tuple[int, int]:
    """The height and width of a grid of `count` images."""
    return math.ceil(count / columns) * (shape[0] + _GAP) - _GAP, columns * (shape[1] + _GAP) - _GAP


def grid(images: np.ndarray, columns: int | None = None) -> Image.Image:
    """Tile images [n, h, w, c], floats in 0..1 or bytes, row by row."""
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    sheet = np.full((*grid_size(count, (height, width), columns), channels), _GAP_SHADE, np.uint8)
    for index, image in enumerate(as_bytes(images)):
        top, left = index // columns * (height + _GAP), index % columns * (width + _GAP)
        sheet[top : top + height, left : left + width] = image
    return Image.fromarray(sheet if channels == 3 else sheet[..., 0])


def scatter(vectors: np.ndarray, frame: np.ndarray) -> Image.Image:
    """The first two coordinates of vectors [n, d], on axes that hold `frame`. One makes a histogram."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.6, 3.6), layout="constrained")
    axes = figure.subplots()
    if vectors.shape[1] == 1:
        axes.hist(vectors[:, 0], bins=np.histogram_bin_edges(frame[np.isfinite(frame)], 50).tolist())
    else:
        axes.scatter(frame[:, 0], frame[:, 1], s=0)
        axes.scatter(vectors[:, 0], vectors[:, 1], s=6, alpha=0.5, linewidths=0, color="C0")
    axes.locator_params(nbins=4)
    png = io.BytesIO()
    figure.savefig(png, dpi=100)
    return Image.open(png).convert("RGB")


def picture(states: np.ndarray, columns: int | None = None, frame: np.ndarray | None = None) -> Image.Image:
    """A grid of images, or a scatter plot of vectors."""
    return grid(states, columns) if states.ndim == 4 else scatter(states, states if frame is None else frame)


def captioned(image: Image.Image, caption: str) -> Image.Image:
    sheet = Image.new(image.mode, (max(image.width, _CAPTION_WIDTH), image.height + 24), "white")
    sheet.paste(image, (0, 24))
    ImageDraw.Draw(sheet).text((2, 2), caption, "black", ImageFont.load_default(16))
    return sheet


def frames(
    states: Mapping[int, np.ndarray], columns: int | None = None, frame: np.ndarray | None = None
) -> list[Image.Image]:
    """One captioned picture for each step of the same chains. Axes hold `frame`, or else the last states."""
    frame = states[max(states)] if frame is None else frame
    return [captioned(picture(batch, columns, frame), f"t = {t}") for t, batch in states.items()]


def side_by_side(panels: list[Image.Image], columns: int = 3) -> Image.Image:
    width, height = panels[0].width + 12, panels[0].height + 8
    size = (width * min(columns, len(panels)) - 12, height * math.ceil(len(panels) / columns) - 8)
    sheet = Image.new(panels[0].mode, size, "white")
    for index, panel in enumerate(panels):
        sheet.paste(panel, (index % columns * width, index // columns * height))
    return sheet
