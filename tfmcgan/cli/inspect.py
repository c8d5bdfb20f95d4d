"""Show what training would see in a data source: its count, shape, range and classes.

Decoded pictures are cached, so training on the same source afterwards starts at once.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags as absl_flags

from tfmcgan.cli import data_flags
from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.files import atomic, check_apart, check_output

if TYPE_CHECKING:
    from tfmcgan.data import Data

_MOST_LISTED_CLASSES = 20
_MOST_DRAWN_IMAGES = 256
_MOST_DRAWN_VECTORS = 5000


def define(flags: absl_flags.FlagValues) -> None:
    data_flags.define(flags)
    absl_flags.DEFINE_string(
        "out",
        None,
        "FILE.npy for every example as float32 in file-name order, or FILE.png for a selection",
        flag_values=flags,
    )


def _classes(data: "Data") -> str:
    import numpy as np

    if data.labels is None:
        return "none"
    counts = np.bincount(data.labels, minlength=len(data.class_names))
    listed = zip(data.class_names[:_MOST_LISTED_CLASSES], counts, strict=False)
    more = ", ..." if len(counts) > _MOST_LISTED_CLASSES else ""
    return f"{len(counts)}: {', '.join(f'{name} ({count})' for name, count in listed)}{more}"


def _summary(data: "Data") -> list[tuple[str, str]]:
    kind = "vectors" if not data.is_image else "grey images" if data.shape[2] == 1 else "colour images"
    return [
        ("source", data.source),
        ("count", f"{len(data)} {kind}"),
        ("shape", str(data.shape)),
        ("range", "{:.6g} to {:.6g}".format(*data.range)),
        ("classes", _classes(data)),
        ("held out", "none" if data.test is None else str(len(data.test))),
        *(("note", note) for note in data.notes),
    ]


def _write(data: "Data", out: Path) -> int:
    """Write the examples, and return how many."""
    import numpy as np

    from tfmcgan import pictures
    from tfmcgan.data.blocks import rows_per_block, write_blocks

    if out.suffix.lower() == ".npy":
        rows = rows_per_block(data.shape)
        write_blocks(out, (data.take(slice(start, start + rows)) for start in range(0, len(data), rows)))
        return len(data)
    most = min(_MOST_DRAWN_IMAGES, 16 * rows_per_block(data.shape)) if data.is_image else _MOST_DRAWN_VECTORS
    count = min(len(data), most)
    pictures.picture(data.take(np.arange(count) * len(data) // count)).save(out)
    return count


def run(flags: absl_flags.FlagValues) -> None:
    options = data_flags.options(flags)
    out = None if flags.out is None else check_output(flags.out, ".npy", ".png")
    if out:
        check_apart(out, options["source"])
    if options["source"].startswith("tfds:"):
        start_tensorflow()
    from tfmcgan.data import load_data

    data = load_data(**options)
    for heading, text in _summary(data):
        print(f"{heading:10}{text}")
    if out:
        with atomic(out) as draft:
            count = _write(data, draft)
        print(f"{'wrote':10}{out}: {count} of {len(data)} examples")
