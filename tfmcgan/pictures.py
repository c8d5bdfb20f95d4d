"""Samples as pictures."""

import io
import math
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_GAP = 2
_GAP_SHADE = 64
SHOWN_STEPS = (1, 2, 5, 10, 20, 50)
"""The steps in the paper's Figures 1–3."""


def grid(images: np.ndarray, columns: int | None = None) -> Image.Image:
    """Tile images [n, h, w, c] in 0..1, row by row."""
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    sheet = np.full((rows * (height + _GAP) - _GAP, columns * (width + _GAP) - _GAP, channels), _GAP_SHADE, np.uint8)
    for index, image in enumerate(images):
        top, left = index // columns * (height + _GAP), index % columns * (width + _GAP)
        sheet[top : top + height, left : left + width] = np.rint(np.nan_to_num(image).clip(0, 1) * 255)
    return Image.fromarray(sheet if channels == 3 else sheet[..., 0])


def scatter(vectors: np.ndarray, frame: np.ndarray) -> Image.Image:
    """The first two coordinates of vectors [n, d], on axes that hold `frame`. One coordinate is a histogram."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.6, 3.6), layout="constrained")
    axes = figure.subplots()
    if vectors.shape[1] == 1:
        axes.hist(vectors[:, 0], bins=50, range=(frame.min(), frame.max()))
    else:
        axes.scatter(*frame[:, :2].T, s=0)
        axes.scatter(*vectors[:, :2].T, s=6, alpha=0.5, linewidths=0, color="C0")
    axes.locator_params(nbins=4)
    png = io.BytesIO()
    figure.savefig(png, dpi=100)
    return Image.open(png).convert("RGB")


def picture(states: np.ndarray, columns: int | None = None, frame: np.ndarray | None = None) -> Image.Image:
    """A grid of images, or a scatter plot of vectors."""
    return grid(states, columns) if states.ndim == 4 else scatter(states, states if frame is None else frame)


def captioned(image: Image.Image, caption: str) -> Image.Image:
    sheet = Image.new(image.mode, (image.width, image.height + 24), "white")
    sheet.paste(image, (0, 24))
    ImageDraw.Draw(sheet).text((2, 2), caption, "black", ImageFont.load_default(16))
    return sheet


def frames(states: Mapping[int, np.ndarray], columns: int | None = None) -> list[Image.Image]:
    """One captioned picture for each step of the same chains."""
    last = states[max(states)]
    return [captioned(picture(batch, columns, last), f"t = {t}") for t, batch in states.items()]


def side_by_side(panels: list[Image.Image], columns: int = 3) -> Image.Image:
    width, height = panels[0].width + 12, panels[0].height + 8
    size = (width * min(columns, len(panels)) - 12, height * math.ceil(len(panels) / columns) - 8)
    sheet = Image.new(panels[0].mode, size, "white")
    for index, panel in enumerate(panels):
        sheet.paste(panel, (index % columns * width, index // columns * height))
    return sheet
