"""Write the compiled train steps as StableHLO, for a GPU machine that has JAX but no TensorFlow.

python benchmarks/gpu_programs.py FOLDER; then, on that machine, python benchmarks/gpu.py FOLDER
"""

import argparse
import gzip
import json
from pathlib import Path

from tfmcgan.cli.startup import start_tensorflow

start_tensorflow()

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402
from gpu_job import CHECKED_STEPS, STEPS_AT_ONCE, TEST_ROWS, first_values  # noqa: E402

from tfmcgan import ChainGAN, HamiltonianVAE, load_data  # noqa: E402

CHAINS = {
    "mlp": {"arch": "mlp"},
    "mlp-paper": {"arch": "mlp", "recipe": "paper"},
    "dcgan": {"arch": "dcgan"},
    "dcgan-paper": {"arch": "dcgan", "recipe": "paper"},
}
AUTOENCODERS = {"vae": {"arch": "conv", "leapfrog_steps": 16, "hidden": 800}}


def training(model):
    """The first `count` of some batches of bytes to their losses, with example arguments."""

    def train(batches, count):
        def step(index, losses):
            loss = model.train_step(tf.cast(batches[index], tf.float32) / 255)["loss"]
            return index + 1, losses + tf.one_hot(index, STEPS_AT_ONCE) * tf.cast(loss, tf.float32)

        for metric in model.metrics:
            metric.reset_state()
        return tf.while_loop(lambda index, _: index < count, step, (0, tf.zeros(STEPS_AT_ONCE)))[1]

    return train, [tf.zeros([STEPS_AT_ONCE, model.batch_size, *model.shape], tf.uint8), tf.constant(1)]


def testing(model):
    """An autoencoder's log weights, as `test_report` finds them."""

    def test(images, indices, sample):
        encoded = model.encode_for_test(tf.cast(images, tf.float32) / 255, indices)
        return model.log_weights(encoded, indices, sample)

    return test, [tf.zeros([TEST_ROWS, *model.shape], tf.uint8), tf.range(TEST_ROWS), tf.constant(0)]


def exported(function, arguments):
    """StableHLO that takes the arguments and then variables, and gives the result and then variables."""
    traced = tf.function(function, autograph=False).get_concrete_function(*arguments)
    written = list(traced.variables)
    compiled = tf.function(
        lambda *given: [traced(*given), *map(tf.identity, written)], jit_compile=True, autograph=False
    )
    text = compiled.experimental_get_compiler_ir(*arguments)(stage="stablehlo")
    return text, compiled.get_concrete_function(*arguments).captured_inputs, written


def write(folder, model, programs):
    """Store the programs and their shared variables. The model then holds what a `Job` starts with."""
    folder.mkdir(parents=True)
    variables, inputs = [], {}
    for name, (function, arguments) in programs.items():
        text, read, written = exported(function, arguments)
        (folder / f"{name}.mlir.gz").write_bytes(gzip.compress(text.encode()))
        variables += [new for new in written if not any(new is old for old in variables)]
        place = {id(variable.handle): index for index, variable in enumerate(variables)}
        inputs[name] = {
            "reads": [place[id(handle)] for handle in read],
            "writes": [place[id(variable.handle)] for variable in written],
        }
    # Large random weights are stored as their range alone, and drawn again wherever they are needed.
    random = {id(weight.value) for weight in model.weights if weight.name in ("kernel", "pool")}
    ranges = {index: float(np.abs(v).max()) for index, v in enumerate(variables) if id(v) in random}
    values = [np.zeros_like(v) if index in ranges else v.numpy() for index, v in enumerate(variables)]
    np.savez_compressed(folder / "values.npz", *values)
    facts = {"programs": inputs, "ranges": [*ranges.items()], "names": [v.name for v in variables]}
    (folder / "job.json").write_text(json.dumps(facts | {"batch_size": model.batch_size}))
    for variable, value in zip(variables, first_values(folder), strict=True):
        variable.assign(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[*CHAINS, *AUTOENCODERS])
    given, data = parser.parse_args(), load_data("mnist")
    for name in given.only:
        if name in CHAINS:
            model, extra = ChainGAN.for_data(data, **CHAINS[name]), {}
        else:
            model = HamiltonianVAE.for_data(data, **AUTOENCODERS[name])
            extra = {"test": testing(model)}
        model.compile()
        write(given.folder / name, model, {"train": training(model), **extra})
        batches = np.split(data.take(slice(CHECKED_STEPS * model.batch_size)), CHECKED_STEPS)
        step = tf.function(model.train_step, autograph=False)
        np.save(given.folder / name / "losses.npy", [step(batch)["loss"] for batch in batches])
        print("wrote", name, flush=True)


if __name__ == "__main__":
    main()
