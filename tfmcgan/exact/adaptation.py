"""All that the sampler learns by measurement, not by gradients. It ends when `fit` does."""

from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from tfmcgan.exact.gaussian import Gaussian, match_gradients, match_moments
from tfmcgan.exact.hamiltonian import tuned
from tfmcgan.exact.skew import fit_force
from tfmcgan.exact.tempering import Population
from tfmcgan.exact.transition import Moves
from tfmcgan.leapfrog import Point

if TYPE_CHECKING:
    from tfmcgan.exact.sampler import LearnedSampler

TRAINING_BLOCKS = 3
_MOST_EPOCHS = 30
_PATIENCE = 5
"""Epochs without a gain, each of which lowers the learning rate, before training stops."""
_LEAST_GAIN = 0.01
_LONGEST_WAIT = 32
"""A chain that rejects this many learned moves in a row has found a place that the proposal misses."""
_GOOD_ACCEPTANCE = 0.7
"""From here up, a network costs more time for each draw than it can save."""
_NEARLY_GAUSSIAN = 2.0
"""The most variance in any direction, after whitening by gradients. Only a Gaussian has 1 (Cramér–Rao)."""

_GAUSSIAN_ONLY = Moves(couplings=False, hamiltonian=False)
_EVERYTHING = Moves(couplings=True, hamiltonian=True)


def _longest_wait(accepted: np.ndarray) -> int:
    """The most rejections in a row in any column of `accepted`."""
    steps = np.arange(1, len(accepted) + 1)[:, None]
    return int((steps - np.maximum.accumulate(steps * accepted)).max())


class Adaptation(keras.callbacks.Callback):
    """Supplies each epoch's samples, keeps the weights that accepted most, and chooses the moves."""

    def __init__(self, sampler: "LearnedSampler", epochs: int | None) -> None:
        super().__init__()
        self.sampler, self.automatic = sampler, epochs is None
        self.epochs = _MOST_EPOCHS if epochs is None else epochs
        self.generator = np.random.default_rng([sampler.seed, int(sampler.optimizer.iterations)])
        self.best_acceptance, self.setbacks = -1.0, 0
        self.best_weights: list[np.ndarray] = []

    def prepare(self) -> None:
        """Temper, whiten, and gather the first samples. A sampler that has done so carries on instead."""
        sampler = self.sampler
        if sampler.tempered.numpy():
            self._keep_if_best(self._refresh(sampler.moves._replace(hamiltonian=True)))
            return
        population = Population(sampler.target, self.generator)
        population.temper(sampler.spread)
        visited = population.settle(8)
        sampler.particles.assign(population.points.z)
        sampler.step_size.assign(population.step_size)
        sampler.tempered.assign(1)
        gaussian = match_gradients(visited.z, visited.gradient)
        self._whiten(gaussian, visited)
        samples, accepted = self._run(_GAUSSIAN_ONLY)
        self._keep_if_best(accepted.mean())
        if self.automatic and self._needs_no_network(accepted.mean(), gaussian.whiten(visited.z)):
            self.epochs = 0
        if self.epochs:
            # Gradients see only one mode's shape. The couplings need the samples at unit scale.
            self._whiten(match_moments(np.concatenate([visited.z, samples])))
            self._keep_if_best(self._run(_GAUSSIAN_ONLY)[1].mean())
            self._refresh(_EVERYTHING)

    def _needs_no_network(self, acceptance: float, white: np.ndarray) -> bool:
        """Whether the fitted Gaussian serves, alone or with Hamiltonian moves. If so, those moves are set."""
        if acceptance >= _GOOD_ACCEPTANCE and not self._sticks():
            return True
        if np.linalg.norm(white / len(white) ** 0.5, 2) ** 2 > _NEARLY_GAUSSIAN:
            return False
        # A particle that the proposal never moves may be in a small mode of its own.
        return bool(self._run(Moves(couplings=False, hamiltonian=True))[1].any(0).all())

    def _whiten(self, gaussian: Gaussian, visited: Point | None = None) -> None:
        """Adopt `gaussian`, with the skew that `visited` shows, or with none."""
        for variable, value in zip(self.sampler.whitening, gaussian, strict=True):
            variable.assign(value)
        force = self.sampler.force
        if force is None:
            return
        force.assign(np.zeros(force.shape))
        if visited:
            z, gradients = gaussian.whiten(visited.z), visited.gradient @ gaussian.factor.T
            # The auxiliary coordinate, if there is one, is standard normal.
            auxiliary = self.generator.normal(size=(len(z), force.shape[1] - z.shape[1]))
            force.assign(fit_force(np.hstack([z, auxiliary]), np.hstack([gradients, -auxiliary])))

    def _run(self, moves: Moves, blocks: int = TRAINING_BLOCKS) -> tuple[np.ndarray, np.ndarray]:
        """Adopt `moves` and run the particles. Return every state, and which learned moves were accepted."""
        sampler = self.sampler
        samples: list[np.ndarray] = []
        accepted: list[np.ndarray] = []
        sampler.switches.assign(np.array(moves))
        for _ in range(blocks):
            states, outcome = sampler.advance(sampler.particles.numpy(), self.generator, moves)
            sampler.particles.assign(states[-1])
            samples.extend(states)
            accepted.extend(outcome.accepted)
            if moves.hamiltonian:
                sampler.step_size.assign(tuned(float(sampler.step_size), outcome.accepted_locally.mean()))
        return np.concatenate(samples), np.stack(accepted)

    def _sticks(self) -> bool:
        """Drop the Hamiltonian move, and say whether any chain then waits for long."""
        _, accepted = self._run(self.sampler.moves._replace(hamiltonian=False), blocks=4)
        return _longest_wait(accepted) >= _LONGEST_WAIT

    def _refresh(self, moves: Moves) -> float:
        """Replace the training samples, and return the acceptance of the learned move."""
        samples, accepted = self._run(moves)
        whitening = Gaussian(*(variable.numpy() for variable in self.sampler.whitening))
        self.sampler.training_samples.assign(whitening.whiten(samples))
        return float(accepted.mean())

    def _keep_if_best(self, acceptance: float) -> bool:
        gained = acceptance > self.best_acceptance + _LEAST_GAIN
        if gained:
            self.best_acceptance, self.best_weights = acceptance, self.sampler.get_weights()
        return gained

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        # The Hamiltonian moves carry the samples into places that the proposal has yet to learn.
        logs["acceptance"] = self._refresh(_EVERYTHING)
        if not self._keep_if_best(logs["acceptance"]) and self.automatic:
            self.setbacks += 1
            self.sampler.optimizer.learning_rate = 0.6 * float(self.sampler.optimizer.learning_rate)
            self.sampler.stop_training |= self.setbacks >= _PATIENCE

    def on_train_end(self, logs: Any = None) -> None:
        if self.automatic and not self.epochs:
            return
        # Only the choices go back. The particles have had longer to settle.
        particles = self.sampler.particles.numpy()
        self.sampler.set_weights(self.best_weights)
        self.sampler.particles.assign(particles)
        if self._sticks():
            self._run(self.sampler.moves._replace(hamiltonian=True))
