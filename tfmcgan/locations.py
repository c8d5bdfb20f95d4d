"""Where a model named by the user is stored. No TensorFlow, so a wrong name is refused at once."""

import re
from pathlib import Path

from tfmcgan.errors import UserError

RUN_CONFIG = "config.json"
GRAPH = "saved_model.pb"
EXPORT_NOTE = "assets.extra/tfmcgan.json"
EXPORT_FORMAT = 1
SHIPPED = ("mlp", "conv", "dcgan")


def versions(folder: Path) -> dict[int, Path]:
    return {int(path.name): path for path in folder.glob("*") if re.fullmatch("[0-9]+", path.name)}


def locate(model: str | Path) -> Path:
    """The run folder or SavedModel that `model` names. A path that holds one wins over a shipped name."""
    path = Path(model).expanduser()
    if (path / RUN_CONFIG).is_file() or (path / GRAPH).is_file():
        return path
    exports = {number: version for number, version in versions(path).items() if (version / GRAPH).is_file()}
    if exports:
        return exports[max(exports)]
    if str(model) in SHIPPED:
        # A wheel holds saved_models/ inside the package, and a checkout beside it.
        package = Path(__file__).parent
        home = package if (package / "saved_models").is_dir() else package.parent
        return home / "saved_models" / str(model) / "1"
    if path.exists():
        raise UserError(f"{path} is neither a run folder nor a SavedModel: it has no {RUN_CONFIG} or {GRAPH}")
    raise UserError(f"no model at {path}; give a run folder, a SavedModel, or one of {', '.join(SHIPPED)}")


def check_export_folder(folder: str | Path) -> Path:
    folder = Path(folder).expanduser()
    if (folder / GRAPH).exists():
        raise UserError(f"{folder} is one version of a model; export to the folder that holds the versions")
    if folder.exists() and not folder.is_dir():
        raise UserError(f"cannot export to {folder}: it is a file")
    return folder
