"""ArviZ, imported when it is first needed because that takes seconds."""

import functools
import tempfile
import warnings
from typing import Any
from unittest import mock


@functools.cache
def arviz() -> Any:
    # It prints a notice, and stamps the user's cache, which fails if that is full, read-only or in use.
    with (
        warnings.catch_warnings(action="ignore", category=FutureWarning),
        tempfile.TemporaryDirectory() as scratch,
        mock.patch("platformdirs.user_cache_dir", return_value=scratch),
    ):
        import arviz

    return arviz
