"""The folder that an evaluation writes to. Light enough to check before anything else is imported."""

from pathlib import Path

from tfmcgan.errors import UserError
from tfmcgan.files import check_output, check_writable, user_path

METRICS, PAGE = "metrics.json", "report.html"
FORMAT = 1
GENERATOR = "tfmcgan evaluate"
"""Both files name this near their top, which is how a later evaluation knows that it may replace them."""


def check_folder(folder: str | Path) -> Path:
    """Refuse a folder that cannot be written, or in which somebody else's file would be replaced."""
    folder = user_path(folder)
    check_writable(folder)
    if not folder.exists():
        return folder
    for path in (folder / METRICS, folder / PAGE):
        if check_output(path, path.suffix).exists():
            with path.open("rb") as file:
                if f'"{GENERATOR}"'.encode() not in file.read(500):
                    raise UserError(
                        f"{path} is not from an earlier evaluation; move it, or choose another folder"
                    )
    return folder
