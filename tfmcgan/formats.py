"""Versioned JSON, as run folders and exports store it."""

import json
from pathlib import Path
from typing import Any

from tfmcgan.errors import UserError, first_line
from tfmcgan.files import atomic


def write_versioned(path: Path, version: int, content: dict[str, Any]) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps({"format": version, **content}, indent=2) + "\n", encoding="utf-8")


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        found = content.pop("format")
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error
    if found != version:
        raise UserError(f"{path} has format {found}, and this release reads {version}: upgrade tfmcgan")
    return content
