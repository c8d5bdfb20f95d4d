"""The one error that the command line reports without a traceback."""


class UserError(ValueError):
    """Something the user can put right. The message is one line that names the cause."""


def tensorflow_cause(error: Exception) -> str:
    """The cause of a TensorFlow error, which comes after a stack trace and before the graph's nodes."""
    cause = str(error).partition("[[")[0].strip().rpartition("\n\n")[2]
    return first_line(ValueError(cause)).rpartition("}} ")[2].rpartition("; ")[2]


def first_line(error: BaseException) -> str:
    """Shorten a library's message so that it fits inside ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
