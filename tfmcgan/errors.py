"""The one error that the command line reports without a traceback."""

import tokenize
import zipfile
import zlib

DAMAGED_ARRAY = (
    ValueError,
    EOFError,
    SyntaxError,
    RuntimeError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)
"""What NumPy raises on a .npy or an .npz that is cut short or corrupt."""


class UserError(ValueError):
    """Something the user can put right. The message is one line that names the cause."""


class DiskFullError(UserError, OSError):
    """A write ran out of space, and its file is as it was."""


def tensorflow_cause(error: Exception) -> str:
    """The cause of a TensorFlow error, which comes after a stack trace and before the graph's nodes."""
    cause = str(error).partition("[[")[0].strip().rpartition("\n\n")[2]
    return first_line(ValueError(cause)).rpartition("}} ")[2].rpartition("; ")[2]


def first_line(error: BaseException) -> str:
    """Shorten a library's message so that it fits inside ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
