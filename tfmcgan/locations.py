"""Where a model named by the user is stored. No TensorFlow, so a wrong name is refused at once."""

import os
import re
from pathlib import Path
from typing import Any

from tfmcgan.errors import UserError
from tfmcgan.files import check_writable, user_path

RUN_CONFIG = "config.json"
GRAPH = "saved_model.pb"
EXPORT_NOTE = "assets.extra/tfmcgan.json"
EXPORT_FORMAT = 1
SHIPPED = ("mlp", "conv", "dcgan")
MODEL_HELP = f"a run folder, a SavedModel, or one of {', '.join(SHIPPED)}"


def versions(folder: Path) -> dict[int, Path]:
    return {int(path.name): path for path in folder.glob("*") if re.fullmatch("[0-9]+", path.name)}


def public_data(options: Any) -> dict[str, Any] | None:
    """The arguments of `load_data`, if an export may carry them.

    Exports pass between people. A path would leak the writer's folders, and point at the reader's files.
    """
    is_mnist = isinstance(options, dict) and options.get("source") == "mnist"
    return options if is_mnist and set(options) <= {"source", "image_size"} else None


def _model_in(path: Path) -> Path | None:
    stored = versions(path)
    if (path / GRAPH).is_file():
        export = path
    elif (path / RUN_CONFIG).is_file():
        return path
    elif any((version / GRAPH).is_file() for version in stored.values()):
        # An older version must not stand in for a damaged newest one.
        export = stored[max(stored)]
    else:
        return None
    for needed in (GRAPH, EXPORT_NOTE):
        if not (export / needed).is_file():
            raise UserError(f"{export} is incomplete, or not from tfmcgan: it has no {needed}")
    return export


def locate(model: str | os.PathLike) -> Path:
    """The run folder or SavedModel that `model` names. A path that holds one wins over a shipped name."""
    path = user_path(model)
    found = _model_in(path)
    if found is None and model in SHIPPED:
        # A wheel holds saved_models/ inside the package, and a checkout beside it.
        package = Path(__file__).parent
        home = package if (package / "saved_models").is_dir() else package.parent
        path = home / "saved_models" / model
        found = _model_in(path)
    if found:
        return found
    if path.exists():
        raise UserError(f"{path} is neither a run folder nor a SavedModel: it has no {RUN_CONFIG} or {GRAPH}")
    raise UserError(f"no model at {path}; give {MODEL_HELP}")


def check_export_folder(folder: str | os.PathLike) -> Path:
    """Refuse a folder that could not take a new version, before the long work starts."""
    path = user_path(folder)
    if (path / GRAPH).exists():
        raise UserError(f"{path} is one version of a model; export to the folder that holds the versions")
    if (path / RUN_CONFIG).exists():
        raise UserError(f"{path} is a run folder; export to a folder of its own, such as exports/NAME")
    check_writable(path)
    return path
