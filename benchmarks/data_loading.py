"""Loading time, batch cost and memory, beside Keras's own folder loader.

    apt-get install dataset-fashion-mnist
    python benchmarks/data_loading.py [FOLDER]

The inputs (5 GB) are written to FOLDER and reused, or else to a temporary folder. Each row is measured in a
fresh process, with the files in the system's page cache. Imports are not timed. Linux only.
"""

import gzip
import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.data import load_data
from tfmcgan.data.blocks import write_blocks
from tfmcgan.files import atomic

FASHION = Path("/usr/share/datasets/fashion-mnist")
CLASSES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]
BATCHES = 900


def read_fashion(split):
    images = gzip.decompress((FASHION / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(
        labels, np.uint8, offset=8
    )


def write_fashion(folder):
    for name in CLASSES:
        (folder / name).mkdir(parents=True)
    for index, (image, label) in enumerate(zip(*read_fashion("train"), strict=True)):
        Image.fromarray(image).save(folder / CLASSES[label] / f"{index:05}.png")


def write_tenfold(folder):
    folder.mkdir()
    for copy in range(10):
        (folder / str(copy)).symlink_to("../fashion")


def write_photographs(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for index in range(128):
        detail = Image.fromarray(rng.integers(0, 256, (150, 200, 3), np.uint8))
        detail.resize((4000, 3000), Image.Resampling.BILINEAR).save(folder / f"{index}.jpg", quality=90)


def write_large(path):
    block = np.random.default_rng(0).integers(0, 256, (1000, 64, 64, 3), np.uint8)
    write_blocks(path, [block] * 360)


def milliseconds_per_batch(batches, count):
    import tensorflow as tf

    @tf.function
    def drain(iterator, count):
        total = 0.0
        for _ in tf.range(count):
            total += next(iterator)[0, 0, 0, 0]
        return total

    iterator = iter(batches)
    drain(iterator, tf.constant(1))
    start = time.perf_counter()
    drain(iterator, tf.constant(count))
    return (time.perf_counter() - start) / count * 1000


def ours(source):
    start = time.perf_counter()
    data = load_data(source)
    assert data.fingerprint
    return time.perf_counter() - start, milliseconds_per_batch(data.stream(64), BATCHES)


def keras_loader(source, size, colour):
    """With `cache()`, so that it too decodes once. It holds the result in memory, for this process only."""
    import keras

    start = time.perf_counter()
    batches = keras.utils.image_dataset_from_directory(
        source, labels=None, color_mode=colour, batch_size=64, image_size=size, verbose=False
    ).cache()
    batches.reduce(0, lambda count, _: count + 1)
    return time.perf_counter() - start, milliseconds_per_batch(batches.repeat(), BATCHES)


def measured(loader, *arguments):
    start_tensorflow()
    seconds, batch = loader(*arguments)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    return f"{seconds:.1f} | {batch:.3f} | {peak / 1e9:.2f}"


def main(work):
    inputs = {
        "fashion": write_fashion,
        "fashion-tenfold": write_tenfold,
        "photographs": write_photographs,
        "large.npy": write_large,
    }
    for name, write in inputs.items():
        if not (work / name).exists():
            with atomic(work / name) as draft:
                write(draft)
    rows = {
        "packaged MNIST, in memory": (ours, "mnist"),
        "60,000 PNG files": (ours, work / "fashion"),
        "the same again, from the cache": (ours, work / "fashion"),
        "the same, Keras": (keras_loader, work / "fashion", (28, 28), "grayscale"),
        "600,000 PNG files": (ours, work / "fashion-tenfold"),
        "128 JPEG files of 12 megapixels": (ours, work / "photographs"),
        "the same JPEG files, Keras": (keras_loader, work / "photographs", (55, 74), "rgb"),
        "a 4.4 GB .npy of 64×64 colour": (ours, work / "large.npy"),
    }
    print("| source | load (s) | a batch of 64 (ms) | peak memory with TensorFlow (GB) |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=work) as empty_cache:
        os.environ["XDG_CACHE_HOME"] = empty_cache
        for name, row in rows.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(f"| {name} | {process.submit(measured, *row).result()} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if sys.argv[1:] else temporary).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        main(folder)
