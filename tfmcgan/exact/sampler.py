"""A learned proposal under a Metropolis–Hastings step: exact, whatever the network has learned."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info, Kernel, run_chain
from tfmcgan.errors import UserError
from tfmcgan.exact import limits, skew
from tfmcgan.exact.adaptation import TRAINING_BLOCKS, Adaptation
from tfmcgan.exact.coupling import Couplings
from tfmcgan.exact.draws import Draws
from tfmcgan.exact.gaussian import Gaussian
from tfmcgan.exact.losses import PAIRS, negative_log_likelihood, pair_critic, pair_objective
from tfmcgan.exact.proposal import Proposal, pad, padded_dim
from tfmcgan.exact.tempering import PARTICLES
from tfmcgan.exact.transition import Moves, Outcome, Transition
from tfmcgan.noise import Seed
from tfmcgan.signatures import chain_signatures
from tfmcgan.targets import as_target

_BATCH = 256
_BLOCK = 8192
"""Draws in one compiled call, over all chains. A fixed size means that `draws` never forces a compilation."""
_WIDTHS = (4, limits.CHAINS, PARTICLES)
"""Chains run in groups of one of these sizes, so that `chains` hardly ever forces one."""
_WARM_UP = 16


class LearnedSampler(keras.Model):
    """An exact sampler for `target`, which is anything that `as_target` takes. Call `fit`, then `sample`.

    `spread` is the standard deviation around the start over which tempering looks for modes.
    `persistence` is the share of the latent state that a proposal keeps. Below zero, successive draws are
    anticorrelated, which sharpens means at some cost to variances.
    `adversarial_weight` weighs the critic against the likelihood.
    """

    def __init__(
        self,
        target: Any,
        dim: int | None = None,
        *,
        bijector: Any = None,
        start: Any = None,
        spread: float = limits.SPREAD,
        persistence: float = -0.5,
        width: int = 32,
        adversarial_weight: float = 0.1,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.target = as_target(target, dim, bijector, start)
        dim = self.target.dim
        limits.check_search(dim, spread)
        if not -1 < persistence < 1:
            raise UserError(f"persistence must be between -1 and 1, not {persistence}")
        if width < 1 or not 0 <= adversarial_weight < math.inf:
            raise UserError("width must be at least 1, and adversarial_weight finite and at least 0")
        self.spread, self.angle = spread, math.acos(persistence)
        self.adversarial_weight, self.seed = adversarial_weight, seed
        self.couplings = Couplings(padded_dim(dim), width, seed)
        self.critic = pair_critic(padded_dim(dim), width, seed)

        def setting(name: str, value: Any, dtype: str = "float64") -> keras.Variable:
            value = np.asarray(value, dtype)
            return self.add_weight(
                value.shape, lambda *_, **__: value, dtype, trainable=False, autocast=False, name=name
            )

        # All that adaptation chooses is a weight, so that `save_weights` keeps the whole sampler.
        unit = Gaussian(self.target.start, np.eye(dim), np.eye(dim))
        self.whitening = Gaussian(*map(setting, unit._fields, unit))
        shape = skew.weights_shape(padded_dim(dim))
        self.force = setting("force", np.zeros(shape), "float32") if dim <= skew.MAX_DIM else None
        self.step_size = setting("step_size", 0.5)
        self.switches = setting("switches", Moves(couplings=True, hamiltonian=False), "int32")
        self.tempered = setting("tempered", False, "int32")
        self.particles = setting("particles", np.tile(self.target.start, (PARTICLES, 1)))
        self.training_samples = setting(
            "training_samples", np.zeros((TRAINING_BLOCKS * _BLOCK, dim)), "float32"
        )
        self.built = True
        self._block = tf.function(self._run_block, jit_compile=self.target.compilable, autograph=False)

    @property
    def moves(self) -> Moves:
        """Whether training kept the couplings, and whether each step ends with a Hamiltonian move."""
        with tf.init_scope():
            return Moves(*map(bool, self.switches.numpy()))

    def _transition(self, moves: Moves) -> Transition:
        whitening = Gaussian(*map(tf.convert_to_tensor, self.whitening))
        if moves.couplings:
            proposal = Proposal(whitening, self.couplings, self.angle)
        else:
            force = None if self.force is None else tf.convert_to_tensor(self.force)
            proposal = Proposal(whitening, None, self.angle, force)
        step_size = tf.convert_to_tensor(self.step_size) if moves.hamiltonian else None
        return Transition(self.target.log_prob, proposal, step_size)

    @property
    def kernel(self) -> Kernel:
        """One exact step on float64 [chains, dim], unconstrained. `accepted` is of the learned move."""

        def step(x: tf.Tensor, seed: Seed) -> Any:
            if x.dtype != tf.float64 or not x.shape.is_compatible_with([None, self.target.dim]):
                raise UserError(
                    f"the state must be float64 [chains, {self.target.dim}], not {x.dtype.name} {x.shape}"
                )
            transition, (enter_seed, step_seed) = self._transition(self.moves), noise.split(seed)
            moved, info = transition(transition.enter(x, enter_seed), step_seed)
            return moved.state.x, Info(accepted=info.accepted)

        step.is_calibrated = True  # type: ignore[attr-defined]
        return step

    def _run_block(self, x: tf.Tensor, seed: tf.Tensor, moves: Moves) -> Any:
        steps = math.ceil(_BLOCK / x.shape[0])
        enter_seed, chain_seed = noise.split(noise.row_seeds(seed, x.shape[0]))
        transition = self._transition(moves)
        here = transition.enter(x, enter_seed)
        return run_chain(transition, here, steps, chain_seed, trace=lambda at, info: (at.state.x, info))[1]

    def advance(
        self, x: np.ndarray, generator: np.random.Generator, moves: Moves
    ) -> tuple[np.ndarray, Outcome]:
        """Run a block of steps. Return the states [steps, chains, dim], and which moves were accepted."""
        block = self._block(tf.constant(x), tf.constant(generator.integers(2**63)), moves)
        return tf.nest.map_structure(lambda tensor: tensor.numpy(), block)

    def compile(self, optimizer: Any = None, steps_per_execution: int = 50, **kwargs: Any) -> None:
        """Choose the one optimiser of the couplings and the critic. `fit` does this if you have not."""
        # Each weight adds its own noise to the proposal, so a larger network must learn more gently.
        rate = min(3e-3, 0.02 / self.target.dim)
        optimizer = optimizer or keras.optimizers.Adam(rate, global_clipnorm=10.0)
        # Training never calls the target, so XLA can always compile it.
        super().compile(optimizer, steps_per_execution=steps_per_execution, **{"jit_compile": True} | kwargs)

    def train_step(self, _: Any) -> dict[str, tf.Tensor]:
        step_seed = noise.fold(self.seed, tf.convert_to_tensor(self.optimizer.iterations))
        pick_seed, pad_seed, start_seed, pair_seed = noise.split(step_seed, 4)
        samples = _pick(self.training_samples, noise.row_seeds(pick_seed, _BATCH))
        samples = pad(samples, noise.row_seeds(pad_seed, _BATCH))
        starts = noise.normal(noise.row_seeds(start_seed, PAIRS), samples.shape[1:])
        with tf.GradientTape() as tape:
            latent, log_jacobian = self.couplings.encode(tf.concat([samples, starts], 0))
            likelihood_loss = negative_log_likelihood(latent[:_BATCH], log_jacobian[:_BATCH])
            chain_starts = tf.concat([latent[:PAIRS], latent[_BATCH:]], 0)
            pairs = pair_objective(self.couplings, self.critic, samples, chain_starts, self.angle, pair_seed)
            # One pass serves both players: the couplings descend this, and the critic climbs it.
            game = likelihood_loss - self.adversarial_weight * pairs.critic_loss
        ours, critics = self.couplings.trainable_weights, self.critic.trainable_weights
        our_gradients, critic_gradients = tape.gradient(game, [ours, critics], unconnected_gradients="zero")
        gradients = our_gradients + [-gradient for gradient in critic_gradients]
        # One wild sample must not poison the weights.
        finite = tf.math.is_finite(tf.linalg.global_norm(gradients))
        self.optimizer.apply([tf.where(finite, gradient, 0.0) for gradient in gradients], ours + critics)
        return {"loss": likelihood_loss, "wasserstein": pairs.wasserstein}

    @property
    def metrics(self) -> list[Any]:
        # Otherwise Keras reports its own, unused, loss tracker in place of the loss.
        return []

    def fit(
        self,
        *,
        epochs: int | None = None,
        steps_per_epoch: int = 300,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        verbose: Any = 0,
    ) -> keras.callbacks.History:
        """Temper, then train on samples that the exact chain supplies afresh for each epoch.

        Without `epochs`, training goes on only for as long as it makes the chain better.
        """
        if not self.compiled:
            self.compile()
        adaptation = Adaptation(self, epochs)
        adaptation.prepare()
        ticks = tf.data.Dataset.range(steps_per_epoch)
        return super().fit(
            ticks,
            epochs=adaptation.epochs,
            callbacks=[adaptation, *callbacks],
            verbose=verbose,
            shuffle=False,
        )

    def _check_fitted(self) -> None:
        if not self.tempered.numpy():
            raise UserError("the sampler has not been trained: call fit() or load_weights() first")

    def sample(self, draws: int = limits.DRAWS, chains: int = limits.CHAINS, seed: int = 0) -> Draws:
        """Draw from the target. Nothing adapts here, so the kernel is the same for every draw."""
        self._check_fitted()
        labels = self.target.labels
        limits.check_size(chains, draws, len(labels))
        generator = np.random.default_rng(seed)
        values, accepted = np.empty((chains, draws, len(labels))), np.empty((chains, draws), bool)
        width = max(width for width in _WIDTHS if width <= max(2 * chains, _WIDTHS[0]))
        chosen = np.resize(generator.permutation(PARTICLES), (math.ceil(chains / width), width))
        # The particles are typical already. The first steps only part the chains that share one.
        warm_up = _WARM_UP * math.ceil(math.log2(1 + chains / PARTICLES))
        for group, x in enumerate(self.particles.numpy()[chosen]):
            rows = slice(group * width, (group + 1) * width)
            self._fill(values[rows], accepted[rows], x, warm_up, generator)
        # A bijector may hold some values constant, as in the upper half of a Cholesky factor.
        probes = self._constrain(generator.normal(size=(8, self.target.dim)))
        return Draws(values, accepted, labels, structural=(probes == probes[0]).all(0))

    def _fill(
        self,
        values: np.ndarray,
        accepted: np.ndarray,
        x: np.ndarray,
        warm_up: int,
        generator: np.random.Generator,
    ) -> None:
        """Run the chains that start at `x`, and keep as many of them as `values` has room for."""
        (chains, draws), done, moves = accepted.shape, -warm_up, self.moves
        while done < draws:
            states, outcome = self.advance(x, generator, moves)
            x = states[-1]
            kept = slice(max(0, -done), draws - done), slice(chains)
            place = slice(max(0, done), max(0, done + len(states)))
            constrained = self._constrain(states.reshape(-1, x.shape[1])).reshape(*states.shape[:2], -1)
            values[:, place], accepted[:, place] = constrained[kept].swapaxes(0, 1), outcome.accepted[kept].T
            done += len(states)

    def _constrain(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.target.constrain(tf.constant(x)))

    def serving_signatures(self) -> dict[str, Any]:
        """The functions that `export` saves. `x` is the chain's state, and `values` is `x` constrained."""
        self._check_fitted()
        functions = chain_signatures(
            self.kernel, functools.partial(_pick, self.particles), [self.target.dim], tf.float64
        )

        def with_values(function: Any) -> Any:
            def served(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
                x = function(*inputs)["x"]
                return {"x": x, "values": self.target.constrain(x)}

            return tf.function(served, input_signature=function.input_signature, autograph=False)

        return functions | {name: with_values(functions[name]) for name in ("serving_default", "sample")}


def _pick(rows: keras.Variable, seed: Seed) -> tf.Tensor:
    """One of `rows` at random for each seed."""
    return tf.gather(rows, tf.cast(noise.uniform(seed, dtype=tf.float64) * rows.shape[0], tf.int32))
