"""Chains in plain NumPy on a toy data set, whose faults and mixing rates are known by construction."""

import numpy as np

from tfmcgan.data import Data

CLASSES = 4


class Squares:
    """8×8 pictures, with one bright quarter that gives the class."""

    shape = (8, 8, 1)
    patterns = np.kron(np.eye(CLASSES).reshape(CLASSES, 2, 2), np.ones((4, 4)))[..., None]

    def draw(self, classes, rng):
        brightness = rng.uniform(0.3, 0.7, (len(classes), 1, 1, 1))
        return np.float32(
            brightness * self.patterns[classes] + rng.uniform(0, 0.3, (len(classes), *self.shape))
        )

    def classify(self, x):
        return (x.reshape(len(x), -1) @ self.patterns.reshape(CLASSES, -1).T).argmax(axis=1)

    def data(self, count, labelled=True, names="abcd"):
        rng = np.random.default_rng(count)
        classes = rng.integers(CLASSES, size=count)
        values = self.draw(classes, rng)
        values = np.rint(values * 255).astype(np.uint8) if values.ndim == 4 else values
        return Data(values, classes, tuple(names)) if labelled else Data(values)


class ColourSquares(Squares):
    shape = (7, 10, 3)
    patterns = np.pad(Squares.patterns[:, :7], [(0, 0), (0, 0), (1, 1), (1, 1)])


class Blobs(Squares):
    """Four Gaussians, far from the origin and with columns of very different scales, one of them constant."""

    shape = (3,)
    centres = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
    scale, shift = np.array([1000, 0.01, 0]), np.array([5000, -3, 7])

    def draw(self, classes, rng):
        return np.float32(rng.normal(self.centres[classes], 0.05) * self.scale + self.shift)

    def classify(self, x):
        return (((x - self.shift)[:, :2] / self.scale[:2]) @ self.centres[:, :2].T).argmax(axis=1)


class Healthy:
    """Keeps its class with probability `keep`, and else draws one afresh, so that λ₂ = `keep`."""

    name = "toy"
    classes = CLASSES

    def __init__(self, world, data, keep=0.5):
        self.world, self.data, self.keep, self.shape = world, data, keep, world.shape

    def sample(self, n, steps=50, seed=0):
        start = np.random.default_rng(seed).normal(self.data.mean, self.data.sd, (n, *self.shape))
        return self.run(np.float32(start), steps, seed)

    def run(self, x, steps, seed=0, first_step=0):
        rng = np.random.default_rng([seed, first_step, 1])
        for t in range(first_step, first_step + steps):
            x = self.step(x, t, rng)
        return x

    def step(self, x, t, rng):
        fresh = rng.integers(self.classes, size=len(x))
        return self.world.draw(np.where(rng.random(len(x)) < self.keep, self.world.classify(x), fresh), rng)


class Identity(Healthy):
    def step(self, x, t, rng):
        return x


class Constant(Healthy):
    def step(self, x, t, rng):
        return self.data.take(np.zeros(len(x), int))


class Replay(Healthy):
    blur = 0

    def step(self, x, t, rng):
        chosen = self.data.take(rng.integers(len(self.data), size=len(x)))
        return np.float32(rng.normal(chosen, self.blur * self.data.sd))


class NoisyReplay(Replay):
    blur = 0.15


class DropsClass(Healthy):
    classes = CLASSES - 1


class Drifts(Healthy):
    def step(self, x, t, rng):
        return super().step(x, t, rng) + np.clip((t - 500) / 100, 0, 1) * self.data.sd


class Explodes(Healthy):
    def step(self, x, t, rng):
        return super().step(x, t, rng) if t < 300 else np.full_like(x, np.nan)


class Noise(Healthy):
    """Has the data's mean and standard deviation, and none of its structure."""

    def step(self, x, t, rng):
        return np.float32(rng.normal(self.data.mean, self.data.sd, x.shape))
