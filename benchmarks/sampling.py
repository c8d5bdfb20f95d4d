"""Speed and memory of sampling: `python benchmarks/sampling.py [speed] [memory] [--model MODEL]`.

The model must be an `mlp` for MNIST. `memory` writes, and then removes, a file of 3.1 GB.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tfmcgan.cli.startup import start_tensorflow

WIDTHS = (784, 192, 32, 600, 784)
ROUNDS = 7
CALLS = 10


def milliseconds(calls: dict[str, Callable[[], Any]], clock: Callable[[], float]) -> dict[str, float]:
    """The median time of each call. They take turns, so that a change in load falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(ROUNDS), calls.items()):
        # Idle BLAS threads spin for a while, which would slow whatever comes next.
        time.sleep(0.15)
        call()
        for _ in range(CALLS):
            started = clock()
            call()
            times[name].append(clock() - started)
    return {name: 1000 * statistics.median(taken) for name, taken in times.items()}


def products(rows: int, steps: int) -> dict[str, Callable[[], Any]]:
    import tensorflow as tf

    rng = np.random.default_rng(0)
    weights = [np.float32(rng.normal(size=shape) / shape[0] ** 0.5) for shape in itertools.pairwise(WIDTHS)]
    inputs = [rng.random((rows, width), np.float32) for width in WIDTHS[:-1]]
    outputs = [np.empty((rows, width), np.float32) for width in WIDTHS[1:]]
    variables, first = [tf.Variable(weight) for weight in weights], tf.constant(inputs[0])

    def in_numpy() -> None:
        for x, weight, out in list(zip(inputs, weights, outputs, strict=True)) * steps:
            np.matmul(x, weight, out=out)

    @tf.function(autograph=False)
    def in_tensorflow(x: tf.Tensor) -> tf.Tensor:
        # Each feeds the next, or the optimiser would drop the repeats.
        for weight in [variable.value() for variable in variables] * steps:
            x = x @ weight
        return x

    return {"NumPy": in_numpy, "TensorFlow": lambda: in_tensorflow(first)}


def speed(model: str, scratch: Path, clock: Callable[[], float]) -> None:
    start_tensorflow()
    import tensorflow as tf

    import tfmcgan

    chain = tfmcgan.load(model)
    saved = tf.saved_model.load(tfmcgan.export(chain, scratch / "model"))

    def row(label: str, rows: int, steps: int) -> str:
        x = chain.sample(rows, steps=10)
        inputs = {
            "x": tf.constant(x),
            "seed": tf.range(rows, dtype=tf.int64),
            "steps": tf.fill([rows], steps),
        }
        ours = {
            "Python": lambda: chain.run(x, steps),
            "SavedModel": lambda: saved.signatures["serving_default"](**inputs),
        }
        floors = products(rows, steps)
        taken = milliseconds(floors | ours, clock)
        floor = min(taken[name] for name in floors)
        cells = [f"{taken[name]:.2f} ms" for name in floors]
        cells += [f"{taken[name]:.2f} ms ({taken[name] / floor:.2f}×)" for name in ours]
        return f"| {label} | {' | '.join(cells)} |"

    print("| work | products in NumPy | products in TensorFlow | `chain.run` | SavedModel |")
    print("|---|---|---|---|---|")
    print(row("1 step of 1,000 chains", 1000, 1))
    print(row("50 steps of 1 chain", 1, 50))


def memory(model: str, scratch: Path) -> None:
    print("| `--n` | file | peak memory |\n|---|---|---|")
    out = scratch / "samples.npy"
    for n in (10_000, 100_000, 1_000_000):
        command = [sys.executable, "-m", "tfmcgan", "sample", "--model", model, "--steps=1", f"--n={n}"]
        with subprocess.Popen([*command, "--out", str(out)], stdout=subprocess.DEVNULL) as job:
            _, status, usage = os.wait4(job.pid, 0)
        if status:
            sys.exit(f"sampling {model} failed")
        print(f"| {n:,} | {out.stat().st_size / 1e6:,.0f} MB | {usage.ru_maxrss * 1024 / 1e6:,.0f} MB |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["speed", "memory"], help="speed, memory or both")
    parser.add_argument("--model", default="mlp")
    parser.add_argument("--cpu_time", action="store_true", help="for a single core that is shared")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # First, because a child's peak memory starts from its parent's.
        if "memory" in options.tables:
            memory(options.model, Path(scratch))
        if "speed" in options.tables:
            speed(options.model, Path(scratch), time.process_time if options.cpu_time else time.perf_counter)


if __name__ == "__main__":
    main()
