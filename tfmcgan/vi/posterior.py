"""A variational posterior made of a Gaussian start and a Markov chain, fitted with `fit`."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.errors import UserError
from tfmcgan.noise import Seed
from tfmcgan.targets import Target, as_target
from tfmcgan.vi.bound import Estimate, Transition, mcvi_bound
from tfmcgan.vi.config import RUNS, PosteriorConfig, check_runs
from tfmcgan.vi.derivatives import recomputed
from tfmcgan.vi.gaussian import Gaussian, GaussianStart
from tfmcgan.vi.gibbs import GibbsTransition, OverRelaxation
from tfmcgan.vi.summary import Summary, summarise
from tfmcgan.vi.training import BoundModel
from tfmcgan.vi.transitions import HamiltonianTransition, MetropolisTransition
from tfmcgan.vi.warm_start import warm_start

STEPS_PER_EPOCH = 50
_DRAWS_AT_ONCE = 256


def _transitions(config: PosteriorConfig) -> list[Transition]:
    steps, moves = config.steps, {"leapfrog_steps": config.leapfrog_steps, "hidden": config.hidden}
    if config.transition == "metropolis" or steps == 0:
        return [MetropolisTransition(**moves) for _ in range(steps)]
    if config.transition in ("gibbs", "overrelaxation"):
        return [GibbsTransition(steps) if config.transition == "gibbs" else OverRelaxation(steps)]
    annealed = config.transition == "annealed"
    return [HamiltonianTransition(steps, anneal=annealed, partial_refresh=annealed, **moves)]


class MCVI(BoundModel):
    """Markov chain variational inference for one target. `for_target` makes one that is ready to fit."""

    largest_gradient = 10.0

    def __init__(
        self,
        target: Target,
        transitions: Sequence[Transition],
        full_covariance: bool = True,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, **{**kwargs, "dtype": "float64"})
        self.target, self.config = target, PosteriorConfig()
        self._log_prob = recomputed(target.log_prob)
        self.start = GaussianStart(target.dim, full_covariance)
        self.start.place(Gaussian(target.start, np.zeros(target.dim)))
        self.transitions = list(transitions)
        for transition in self.transitions:
            if not transition.built:
                transition.build((None, target.dim))
        self.built = True

    @classmethod
    def for_target(
        cls,
        target: Any,
        dim: int | None = None,
        bijector: Any = None,
        *,
        start: Any = None,
        transitions: Sequence[Transition] | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> "MCVI":
        """A chain for anything that `as_target` takes, started from a Gaussian already fitted to it."""
        config = PosteriorConfig.of(**settings)
        target = as_target(target, dim, bijector, start)
        config.check_dim(target.dim)
        chain = _transitions(config) if transitions is None else transitions
        model = cls(target, chain, config.full_covariance(target.dim), seed)
        model.config = config
        warm_start(model.start, target, seed)
        return model

    def estimate(self, seed: Seed) -> Estimate:
        """Run the chain once for each row of `seed`, in the unconstrained space."""
        return mcvi_bound(self._log_prob, self.start.gaussian(), self.transitions, seed)

    def bounds(self, batch: tf.Tensor, seed: Seed, training: bool) -> tf.Tensor:
        return self.estimate(seed).bound

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """With no arguments: Adam, under XLA if the target allows."""
        # Each dimension adds weights, and the noise in each of them costs the bound a little.
        rate = self.config.learning_rate / math.sqrt(self.target.dim)
        optimizer = optimizer or keras.optimizers.Adam(rate, beta_2=0.99)
        defaults = {"jit_compile": self.target.compilable, "steps_per_execution": STEPS_PER_EPOCH}
        super().compile(optimizer, **defaults | kwargs)
        self.optimizer.build(self.trainable_weights)

    def fit(
        self,
        epochs: int | None = None,
        steps_per_epoch: int = STEPS_PER_EPOCH,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        decay: bool = True,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Keras's `fit`, with no data. With `decay`, the learning rate falls towards zero along a cosine."""
        if not self.compiled:
            self.compile()
        epochs = self.config.epochs if epochs is None else epochs

        def decayed(epoch: int, rate: float) -> float:
            # Relative to the last epoch's rate, so that another callback's cuts are kept.
            now, before = (1 + math.cos(math.pi * at / epochs) for at in (epoch, max(epoch - 1, 0)))
            return rate * now / before

        rows = tf.data.Dataset.from_tensors(tf.zeros(self.config.batch_size)).repeat(steps_per_epoch)
        first_rate = float(self.optimizer.learning_rate)
        schedule = [keras.callbacks.LearningRateScheduler(decayed)] if decay else []
        try:
            return super().fit(
                rows, epochs=epochs, callbacks=[*schedule, *callbacks], shuffle=False, **kwargs
            )
        finally:
            if decay:
                self.optimizer.learning_rate = first_rate

    def fit_sequentially(self, **fit_arguments: Any) -> list[keras.callbacks.History]:
        """Algorithm 4: fit the start, then add each transition in turn and fit it alone."""
        parts: list[Any] = [self.start, *self.transitions]
        histories = []
        wanted = [part.trainable for part in parts]
        if not self.compiled:
            self.compile()
        optimizer = keras.optimizers.serialize(self.optimizer)
        options = {
            name: getattr(self, name) for name in ("run_eagerly", "jit_compile", "steps_per_execution")
        }

        def recompile() -> None:
            # An optimiser serves one set of weights, so each stage gets a fresh copy of the user's.
            self.compile(keras.optimizers.deserialize(optimizer), **options)

        try:
            for count, newest in enumerate(parts):
                self.transitions = parts[1 : count + 1]
                for part, trainable in zip(parts, wanted, strict=True):
                    part.trainable = trainable and part is newest
                if self.trainable_weights:
                    recompile()
                    histories.append(self.fit(**fit_arguments))
        finally:
            self.transitions = parts[1:]
            for part, trainable in zip(parts, wanted, strict=True):
                part.trainable = trainable
            recompile()
        return histories

    def save(self, *_: Any, **__: Any) -> None:
        """Refused: a `.keras` file would have to hold the target's Python code, and run it on loading."""
        raise UserError("a posterior's target is code, so keep it with save_weights or tfmcgan.export")

    def _draw(self, seed: Seed) -> dict[str, tf.Tensor]:
        estimate = self.estimate(seed)
        return {"x": self.target.constrain(estimate.z), "z": estimate.z, "log_weight": estimate.log_weight}

    @functools.cached_property
    def _compiled_draw(self) -> Any:
        return tf.function(self._draw, jit_compile=self.target.compilable, autograph=False)

    def _runs(self, n: int, seed: int, *keys: str) -> list[np.ndarray]:
        if n < 1:
            raise UserError(f"the number of draws must be at least 1, not {n}")
        # Whole blocks only, so that one compiled program serves every n.
        seeds = noise.row_seeds(self.stream("report", seed), math.ceil(n / _DRAWS_AT_ONCE) * _DRAWS_AT_ONCE)
        blocks = [self._compiled_draw(block) for block in seeds.numpy().reshape(-1, _DRAWS_AT_ONCE)]
        return [np.concatenate([block[key] for block in blocks])[:n] for key in keys]

    def weighted_sample(self, n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """`n` independent draws of the user's parameters, and the log importance weight of each."""
        draws, log_weights = self._runs(n, seed, "x", "log_weight")
        return draws, log_weights

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """`n` independent draws from the variational posterior."""
        return self.weighted_sample(n, seed)[0]

    def summarise(self, n: int = RUNS, seed: int = 0) -> Summary:
        """The bound, the log evidence and the moments from `n` draws, with their errors and Pareto k̂."""
        check_runs(n, self.target.dim)
        return summarise(*self.weighted_sample(n, seed), self.target.labels)

    def figure(self, n: int = 5000, seed: int = 0) -> Any:
        """A Matplotlib figure of `n` draws over the true density, in a plane of unconstrained parameters."""
        from tfmcgan.vi.figure import overlay

        if self.target.dim != 2:
            raise UserError(f"a figure needs a target of 2 dimensions, not {self.target.dim}")
        z, x = self._runs(n, seed, "z", "x")
        labels = self.target.labels if np.array_equal(z, x) else ("unconstrained 0", "unconstrained 1")
        log_prob = tf.function(self.target.log_prob, autograph=False)
        return overlay(z, lambda points: log_prob(points).numpy(), labels)

    def serving_signatures(self) -> dict[str, Any]:
        """One draw and its log weight for each seed. The SavedModel holds the target's graph too."""

        @tf.function(input_signature=[tf.TensorSpec([None], tf.int64, "seed")], autograph=False)
        def draw(seed: tf.Tensor) -> dict[str, tf.Tensor]:
            drawn = self._draw(seed)
            return {key: drawn[key] for key in ("x", "log_weight")}

        return {"serving_default": draw}
