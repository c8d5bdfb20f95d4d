"""The one error that the command line reports without a traceback."""


class UserError(ValueError):
    """Something the user can put right. The message is one line that names the cause."""


def first_line(error: BaseException) -> str:
    """Shorten a library's message so that it fits inside ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
