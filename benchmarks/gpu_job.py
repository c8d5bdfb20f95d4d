"""Run a model's programs from gpu_programs.py, with a JAX client and no TensorFlow."""

import gzip
import json
import time

import numpy as np

STEPS_AT_ONCE, CHECKED_STEPS, TEST_ROWS = 50, 3, 2500


def first_values(folder, seed=0):
    rng, values = np.random.default_rng(seed), list(np.load(folder / "values.npz").values())
    for index, limit in json.loads((folder / "job.json").read_text())["ranges"]:
        values[index] = rng.uniform(-limit, limit, values[index].shape).astype(np.float32)
    return values


class Job:
    """A model's variables on the client's first device, and the programs that read and write them."""

    def __init__(self, folder, client, seed=0):
        from jaxlib.xla_client import DeviceList

        self.facts, self.client = json.loads((folder / "job.json").read_text()), client
        self.device = client.devices()[0]
        self.programs = {
            name: client.compile_and_load(
                gzip.decompress((folder / f"{name}.mlir.gz").read_bytes()), DeviceList((self.device,))
            )
            for name in self.facts["programs"]
        }
        self.values = [self.put(value) for value in first_values(folder, seed)]

    def put(self, value):
        import jax

        with jax.enable_x64():
            return jax.device_put(np.asarray(value), self.device)

    def call(self, name, *arguments):
        program = self.facts["programs"][name]
        inputs = [*map(self.put, arguments), *(self.values[index] for index in program["reads"])]
        result, *written = self.programs[name].execute(inputs)
        for index, value in zip(program["writes"], written, strict=False):
            self.values[index] = value
        return np.asarray(result)

    def train_on(self, images, rows, count=STEPS_AT_ONCE):
        """The running mean of the loss after each of `count` batches, which are cut from `images[rows]`."""
        batches = images[np.resize(rows, (STEPS_AT_ONCE, self.facts["batch_size"]))]
        return self.call("train", batches, np.int32(count))[:count]

    def fit(self, images, iterations=np.inf, seconds=np.inf, seed=0):
        """Train with the command's schedule until either budget is spent. Returns the iterations made."""
        names, rng = self.facts["names"], np.random.default_rng(seed)
        peaks = {i: np.asarray(self.values[i]) for i, name in enumerate(names) if "learning_rate" in name}
        began, done = time.perf_counter(), 0
        while (spent := max(done / iterations, (time.perf_counter() - began) / seconds)) < 1:
            for index, peak in peaks.items():
                self.values[index] = self.put(np.float32(peak * min(1, (1 - spent) / 0.8)))
            self.train_on(images, rng.integers(len(images), size=STEPS_AT_ONCE * self.facts["batch_size"]))
            done += STEPS_AT_ONCE
        return done
