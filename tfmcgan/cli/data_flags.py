"""The flags that name a data source, for every command that reads one."""

import re
from typing import Any

from absl import flags as absl_flags

from tfmcgan.errors import UserError
from tfmcgan.files import user_path


def define(flags: absl_flags.FlagValues, default: str | None = "mnist") -> None:
    absl_flags.DEFINE_string(
        "data",
        default,
        "mnist, a folder or zip of pictures, FILE.npy, FILE.npz or tfds:NAME",
        flag_values=flags,
    )
    absl_flags.DEFINE_string("data_dir", None, "where tfds:NAME is stored", flag_values=flags)
    absl_flags.DEFINE_string(
        "image_size",
        None,
        "resize and crop images to SIDE or HEIGHTxWIDTH; by default their own size, unless mixed or large",
        flag_values=flags,
    )


def options(flags: absl_flags.FlagValues, stored: str | None = None) -> dict[str, Any]:
    """Keyword arguments for `load_data`, fit for JSON and valid from any working folder.

    A `stored` source takes the place of the default one.
    """
    source = stored if stored and not flags["data"].present else flags.data
    if source == "":
        raise UserError("--data is empty")
    if source not in (None, "mnist") and not source.startswith("tfds:"):
        path = user_path(source)
        if not path.exists():
            raise UserError(f"--data {source}: no such file or folder")
        source = str(path.absolute())
    chosen: dict[str, Any] = {"source": source}
    if flags.data_dir is not None:
        if not (source or "").startswith("tfds:"):
            raise UserError("--data_dir goes with --data tfds:NAME; for your own files use --data PATH")
        remote = "://" in flags.data_dir
        chosen["data_dir"] = flags.data_dir if remote else str(user_path(flags.data_dir).absolute())
    if flags.image_size is not None:
        match = re.fullmatch(r"([1-9]\d{0,6})(?:\s*[xX×,]\s*([1-9]\d{0,6}))?", flags.image_size)
        if not match:
            raise UserError(
                f"--image_size is SIDE or HEIGHTxWIDTH, such as 64 or 32x48, not {flags.image_size!r}"
            )
        chosen["image_size"] = [int(match[1]), int(match[2] or match[1])]
    return chosen
