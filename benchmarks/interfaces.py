"""Time each command and public function beside its floor, at three sizes: `python benchmarks/interfaces.py`.

A command's floor is a Python that imports what it must, plus the bare work. The bare work of a chain is
its matrix products in NumPy. `vi`, `mcmc` and training have peers, in benchmarks of their own.
"""

import functools
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from PIL import Image
from sampling import products

from tfmcgan.cli.startup import start_tensorflow

CHAINS, PICTURES, STEPS = (3, 700, 7000), (1500, 15_000), 50
DECODE = "import glob, numpy, PIL.Image as I; [numpy.asarray(I.open(f)) for f in glob.glob({!r})]"


def seconds(work, repeat=1):
    return min(timeit.repeat(work, number=1, repeat=repeat))


def python(*arguments, repeat=1):
    command = [sys.executable, *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, capture_output=True, check=True), repeat)


def command(line, repeat=1):
    return python("-m", "tfmcgan", *line.split(), repeat=repeat)


@functools.cache
def bare(chains):
    return seconds(products(chains, STEPS)["NumPy"], 3 if chains < 1000 else 1)


def command_rows():
    started = python("-c", "import tensorflow, keras", repeat=2)
    yield (
        "`train --help`",
        command("train --help", 3),
        "importing NumPy",
        python("-c", "import numpy", repeat=3),
    )
    rng = np.random.default_rng(0)
    for count in PICTURES:
        Path(f"{count}").mkdir()
        for index in range(count):
            Image.fromarray(rng.integers(256, size=(31, 45, 3), dtype=np.uint8)).save(f"{count}/{index}.png")
        floor = python("-c", DECODE.format(f"{count}/*"))
        yield (
            f"`inspect`, {count:,} pictures",
            command(f"inspect --data {count}"),
            "a loop over Pillow",
            floor,
        )
    for chains in CHAINS:
        taken = command(f"sample --model mlp --n {chains} --out x.npy")
        yield f"`sample --n {chains}`", taken, "imports and products", started + bare(chains)
    # The classifier is trained once for each data set.
    python("-c", "import tfmcgan, tfmcgan.classifier as c; c.Classifier(tfmcgan.load_data())")
    for line in [
        "export --model mlp --out served",
        "evaluate --model mlp --out report",
        "train --iterations 1",
        "vae --iterations 1 --test_samples 0",
        "vi --target banana",
        "mcmc --target gaussian --out x.npy",
    ]:
        yield f"`{line.partition(' --out')[0]}`", command(line), "imports", started


def function_rows():
    import tensorflow as tf

    import tfmcgan

    path = str(tfmcgan.export("mlp", "exported"))
    floor = seconds(lambda: tf.saved_model.load(path), 2)
    yield "`load`", seconds(lambda: tfmcgan.load(path), 2), "`tf.saved_model.load`", floor
    chain, saved = tfmcgan.load(path), tf.saved_model.load(path)
    floor = seconds(lambda: tf.saved_model.save(saved, "copy", saved.signatures))
    yield "`export`", seconds(lambda: tfmcgan.export(chain, "exported")), "`tf.saved_model.save`", floor
    for rows in (30_000, 300_000):
        np.save("vectors.npy", np.random.default_rng(0).normal(size=(rows, 90)))
        taken = seconds(lambda: tfmcgan.load_data("vectors.npy").sd, 2)
        floor = seconds(lambda: np.load("vectors.npy").std(0), 2)
        yield f"`load_data`, {rows:,} × 90", taken, "NumPy's `load` and `std`", floor

    top = np.zeros(chain.shape)
    top[:14] = 1

    def calls(chains, steps):
        x, seed = np.zeros((chains, *chain.shape), np.float32), tf.range(chains, dtype=tf.int64)
        served = functools.partial(saved.signatures["sample"], seed=seed, steps=tf.fill([chains], steps))
        return {
            "`sample`": lambda: chain.sample(chains, steps),
            "`inpaint`": lambda: chain.inpaint(x, top, steps),
            "`vary`": lambda: chain.vary(x, steps),
            "SavedModel `sample`": served,
        }

    # Every timed call is the first at its number of chains and steps, so compiling again would show.
    for call in calls(2, 2).values():
        call()
    for chains in CHAINS:
        for name, call in calls(chains, STEPS).items():
            yield f"{name}, {chains:,} chains", seconds(call), "products", bare(chains)


def main() -> None:
    start_tensorflow()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        print("| work | seconds | floor | its seconds | ratio |\n|---|---|---|---|---|")
        for prefix, rows in {"tfmcgan ": command_rows, "": function_rows}.items():
            for name, taken, floor_name, floor in rows():
                label = name.replace("`", f"`{prefix}", 1)
                print(
                    f"| {label} | {taken:.3g} | {floor_name} | {floor:.3g} | {taken / floor:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
