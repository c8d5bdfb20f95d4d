"""Reading NAME or FILE.py:FUNCTION, without TensorFlow."""

from pathlib import Path

from tfmcgan.errors import UserError
from tfmcgan.files import user_path
from tfmcgan.problems import PROBLEMS

MAX_DIM = 100_000


def parse_target_name(text: str) -> tuple[Path | None, str]:
    """Return (None, NAME) for a built-in density, and otherwise (FILE, FUNCTION)."""
    if text in PROBLEMS:
        return None, text
    file, _, name = text.rpartition(":")
    if not file or not name.isidentifier():
        raise UserError(f"unknown target {text!r}; give FILE.py:FUNCTION, or one of {', '.join(PROBLEMS)}")
    path = user_path(file)
    if not path.is_file():
        raise UserError(f"cannot read the target: there is no file {path}")
    return path, name
