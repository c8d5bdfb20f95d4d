"""Finding the target's modes and scales, by cooling a population from a wide Gaussian.

This is sequential Monte Carlo along reference^(1−β) · target^β. It only supplies starting points and
training samples, so it need not be exact.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import optimize, special

from tfmcgan import noise
from tfmcgan.errors import UserError
from tfmcgan.exact.gaussian import Gaussian, match_gradients
from tfmcgan.exact.hamiltonian import hamiltonian, tuned
from tfmcgan.leapfrog import Point, locate
from tfmcgan.targets import Target

PARTICLES = 512
_SETTLING_ROUNDS = 12
_ATTEMPTS = 5


class Bridge(NamedTuple):
    """N(centre, spread²)^(1−β) · target^β. `temper` turns the target's Point into its own."""

    centre: Any
    spread: Any
    beta: Any

    def temper(self, point: Point) -> Point:
        white = (point.z - self.centre) / self.spread
        total = tf.reduce_sum if tf.is_tensor(white) else np.sum
        log_prob = self.beta * point.log_prob - (1 - self.beta) * total(white * white, 1) / 2
        return Point(point.z, log_prob, self.beta * point.gradient - (1 - self.beta) * white / self.spread)


def _rows(points: Point, chosen: np.ndarray) -> Point:
    return Point(*(field[chosen] for field in points))


def _next_beta(beta: float, log_ratios: np.ndarray) -> float:
    """The β at which reweighting leaves half of the effective particles."""

    def surplus(log_step: float) -> float:
        return 1 / np.sum(special.softmax(np.exp(log_step) * log_ratios) ** 2) - len(log_ratios) / 2

    if surplus(np.log1p(-beta)) >= 0:
        return 1.0
    step = np.exp(optimize.brentq(surplus, -700, np.log1p(-beta), xtol=0.01))
    # The floor bounds the number of rounds for a target far outside the reference.
    return min(1.0, max(beta + step, 1.1 * beta))


class Population:
    """Particles that move by Hamiltonian Monte Carlo, which tunes itself to them as they go."""

    points: Point
    metric: Gaussian

    def __init__(self, target: Target, generator: np.random.Generator) -> None:
        self.target, self.generator, self.step_size = target, generator, 0.5
        self._at = at = functools.partial(locate, target.log_prob)

        def move(points: Point, metric: Gaussian, step_size: Any, bridge: Bridge, seed: Any) -> Any:
            kernel = hamiltonian(at, step_size, metric, bridge.temper)
            points, info = kernel(points, noise.row_seeds(seed, PARTICLES))
            return points, info.accepted

        self._compiled_move = tf.function(move, jit_compile=target.compilable, autograph=False)

    def _place(self, x: np.ndarray) -> None:
        """Put the particles at `x`, drawing any where the density is undefined in towards the start."""
        for _ in range(100):
            self.points = Point(*(field.numpy() for field in self._at(tf.constant(x))))
            # Beyond 1e100, the squares in a covariance would overflow.
            usable = (np.abs(np.column_stack(self.points)) < 1e100).all(1)
            if usable.all():
                return
            x = np.where(usable[:, None], x, (x + self.target.start) / 2)
        if usable.sum() < 2:
            raise UserError(f"{self.target.name} is not finite around the start: move the start")
        self.points = _rows(self.points, self.generator.choice(np.flatnonzero(usable), PARTICLES))

    def _move(self, bridge: Bridge) -> None:
        arguments = (self.points, self.metric, np.float64(self.step_size), bridge)
        points, accepted = self._compiled_move(
            *tf.nest.map_structure(tf.constant, arguments), tf.constant(self.generator.integers(2**63))
        )
        self.points = Point(*(field.numpy() for field in points))
        if np.abs(self.points.z).max() > 1e100:
            raise self._improper()
        self.step_size = tuned(self.step_size, accepted.numpy().mean())

    def settle(self, rounds: int = _SETTLING_ROUNDS) -> Point:
        """Move under the target itself, and return every point visited."""
        bridge = Bridge(self.target.start, np.ones(self.target.dim), np.float64(1))
        visited = []
        for _ in range(rounds):
            self.metric = match_gradients(self.points.z, self.points.gradient)
            self._move(bridge)
            visited.append(self.points)
        return Point(*map(np.concatenate, zip(*visited, strict=True)))

    def _cool(self, centre: np.ndarray, spread: np.ndarray) -> None:
        self._place(centre + spread * self.generator.normal(size=(PARTICLES, len(centre))))
        bridge = Bridge(centre, spread, np.float64(0))
        while bridge.beta < 1:
            log_ratios = self.points.log_prob - bridge._replace(beta=0).temper(self.points).log_prob
            beta = np.float64(_next_beta(bridge.beta, log_ratios))
            weights = special.softmax((beta - bridge.beta) * log_ratios)
            bridge = bridge._replace(beta=beta)
            # The better half has no wild gradients, and stays varied even if resampling keeps one particle.
            better = bridge.temper(_rows(self.points, np.argsort(log_ratios)[PARTICLES // 2 :]))
            self.metric = match_gradients(better.z, better.gradient)
            # Systematic resampling, which loses a small mode less often than independent draws do.
            marks = (np.arange(PARTICLES) + self.generator.uniform()) / PARTICLES
            self.points = _rows(self.points, np.searchsorted(np.cumsum(weights)[:-1], marks))
            self._move(bridge)
            self._move(bridge)
        self.settle()

    def temper(self, spread: float) -> None:
        """Cool from N(start, spread²), and again from a better reference if that did not cover the target."""
        centre, spreads = self.target.start, np.full(self.target.dim, float(spread))
        for _ in range(_ATTEMPTS):
            self._cool(centre, spreads)
            low, high = np.quantile(self.points.z, [0.05, 0.95], axis=0)
            if np.all((centre - 3 * spreads < low) & (high < centre + 3 * spreads)):
                return
            centre, spreads = (low + high) / 2, np.maximum(spreads, high - low)
        raise self._improper()

    def _improper(self) -> UserError:
        return UserError(
            f"the samples of {self.target.name} spread without end: it must be a log density, not an energy,"
            " and have a finite integral"
        )
