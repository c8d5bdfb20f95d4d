"""The cost of a training iteration on MNIST: `python benchmarks/training.py [ARCH]`."""

import math
import statistics
import subprocess
import sys
import time

from tfmcgan.cli.startup import start_tensorflow

start_tensorflow()

import tensorflow as tf  # noqa: E402

from tfmcgan import ChainGAN, load_data  # noqa: E402

ROUNDS = 3


def seconds(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def milliseconds(model, data, iterations, *loops) -> list[float]:
    """Each loop's median time for one iteration. They take turns, so that all see the same machine."""
    for loop in loops:
        loop(model, data, 2)
    rounds = [
        [seconds(lambda loop=loop: loop(model, data, iterations)) for loop in loops] for _ in range(ROUNDS)
    ]
    return [1000 * statistics.median(times) / iterations for times in zip(*rounds, strict=True)]


def through_fit(model, data, iterations) -> None:
    model.fit(data.stream(model.batch_size), steps_per_epoch=iterations, shuffle=False, verbose=0)


def bare_loop(model):
    step = tf.function(model.train_step, jit_compile=True)

    def loop(model, data, iterations) -> None:
        batch = tf.constant(data.take(slice(model.batch_size)))
        for _ in range(iterations):
            step(batch)

    return loop


def useful_operations(data, arch) -> int:
    """Those in the networks' matrix products. Adam has none, so the optimiser's work is left out."""
    model = ChainGAN.for_data(data, arch=arch, optimizer="adam")
    model.compile()
    graph = tf.function(model.train_step).get_concrete_function(data.take(slice(model.batch_size))).graph
    products = [op for op in graph.get_operations() if op.type == "MatMul"]
    return sum(
        2 * math.prod(op.outputs[0].shape) * op.inputs[0].shape[0 if op.get_attr("transpose_a") else 1]
        for op in products
    )


def matrix_product_rate() -> float:
    matrix = tf.random.normal([2048, 2048])
    return 2 * 2048**3 / min(seconds(lambda: matrix @ matrix) for _ in range(10))


def compiled(data, **settings):
    model = ChainGAN.for_data(data, **settings)
    model.compile()
    return model


def main() -> None:
    arch, data = (*sys.argv[1:], "mlp")[0], load_data("mnist")
    model = compiled(data, arch=arch)
    fit, bare = milliseconds(model, data, 400, through_fit, bare_loop(model))
    (paper,) = milliseconds(compiled(data, arch=arch, recipe="paper"), data, 2, through_fit)
    rate, peak = useful_operations(data, arch) / bare * 1000, matrix_product_rate()
    ask = [sys.executable, "-m", "tfmcgan", "train", "--help"]
    helping = min(
        seconds(lambda: subprocess.run(ask, capture_output=True, check=True)) for _ in range(ROUNDS)
    )
    print(f"| `{arch}` | measured | beside | ratio |\n|---|---|---|---|")
    print(f"| a `paper` iteration | {paper:,.0f} ms | a `fast` one, {fit:.1f} ms | {paper / fit:.0f} |")
    print(
        f"| a `fast` iteration in `fit` | {fit:.1f} ms | in a bare loop, {bare:.1f} ms | {fit / bare:.2f} |"
    )
    print(
        f"| useful operations | {rate / 1e9:.0f} GFLOP/s | a large float32 product, {peak / 1e9:.0f} GFLOP/s "
        f"| {rate / peak:.2f} |"
    )
    print(f"| `tfmcgan train --help` | {helping:.2f} s | | |")


if __name__ == "__main__":
    main()
