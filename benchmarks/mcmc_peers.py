"""The samplers to beat. Each adapts when it is made, and then gives `draw(draws, chains)`.

All run compiled, in float64, with an adapted step size and an adapted diagonal or dense mass.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from mcmc_problems import Case

from tfmcgan.problems import Mixture

jax.config.update("jax_enable_x64", True)

Draw: TypeAlias = Callable[[int, int], np.ndarray]
BLOCK = 50
"""Steps in one compiled call, so that a longer run needs no new compilation."""
_WARM_UP_CHAINS = 16


def _in_blocks(block: Callable[[Any, int], Any], starts: np.ndarray) -> Draw:
    def draw(draws: int, chains: int) -> np.ndarray:
        blocks = [np.resize(starts, (1, chains, starts.shape[1]))]
        for index in range(math.ceil(draws / BLOCK)):
            blocks.append(np.asarray(block(blocks[-1][-1], index)))
        return np.concatenate(blocks[1:]).swapaxes(0, 1)

    return draw


def _starts(case: Case, chains: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (chains, case.dim))


def tfp_sampler(case: Case, dense: bool, nuts: bool) -> Draw:
    """TFP's NUTS, or its HMC with the trajectory length adapted by ChEES. Whitening supplies the mass."""

    @tf.function(jit_compile=True, autograph=False)
    def run(x: Any, factor: Any, inverse: Any, step_size: Any, length: Any, adapting: Any, seed: Any) -> Any:
        def log_prob(white: tf.Tensor) -> tf.Tensor:
            return case.log_prob(white @ factor)

        if nuts:
            # Without this cap it is 14 times slower on heart.
            kernel = tfp.mcmc.NoUTurnSampler(log_prob, step_size, 3 if dense and case.name == "heart" else 10)
        else:
            kernel = tfp.experimental.mcmc.GradientBasedTrajectoryLengthAdaptation(
                tfp.mcmc.HamiltonianMonteCarlo(log_prob, step_size, 1), adapting, max_leapfrog_steps=256
            )
        kernel = tfp.mcmc.DualAveragingStepSizeAdaptation(kernel, adapting, 0.8 if nuts else 0.75)
        results = kernel.bootstrap_results(x @ inverse)
        if not nuts:
            results = results._replace(
                inner_results=results.inner_results._replace(
                    max_trajectory_length=length, averaged_max_trajectory_length=length
                )
            )
        white, _, results = tfp.mcmc.sample_chain(
            BLOCK, x @ inverse, results, kernel, trace_fn=None, return_final_kernel_results=True, seed=seed
        )
        length = length if nuts else results.inner_results.max_trajectory_length
        return white @ factor, results.new_step_size, length

    factor, tuning = np.eye(case.dim), (np.float64(0.1), np.float64(1))

    def block(x: np.ndarray, index: int, adapting: int = 0) -> Any:
        arguments = (x, factor, np.linalg.inv(factor), *tuning, adapting, [index, adapting])
        return [value.numpy() for value in run(*map(tf.constant, arguments))]

    # 400 steps of 16 chains: one window to arrive, four for the mass, and three for the step and length.
    visited = [_starts(case, _WARM_UP_CHAINS)[None]]
    for window in range(8):
        states, *tuning = block(visited[-1][-1], window, BLOCK - 1)
        visited.append(states)
        if 1 <= window <= 4:
            recent = np.concatenate(visited[2:][-3:]).reshape(-1, case.dim)
            factor = np.linalg.cholesky(np.cov(recent.T)).T if dense else np.diag(recent.std(0))
    starts = np.concatenate(visited[-2:])[::-3].reshape(-1, case.dim)
    return _in_blocks(lambda x, index: block(x, index)[0], starts)


def _in_jax(case: Case) -> Callable[[Any], Any]:
    """The same density for one row of JAX."""
    if case.table is not None:
        features, labels = case.table[:, :-1], case.table[:, -1]
        standard = (features - features.mean(0)) / np.where(features.std(0) > 0, features.std(0), 1)
        signed = (2 * labels - 1) * np.column_stack([standard, np.ones(len(labels))]).T
        return lambda w: jax.nn.log_sigmoid(w @ signed).sum() - w @ w / 2
    if case.name == "funnel":
        return lambda x: -(x[0] ** 2) / 18 - (x[1:] @ x[1:] * jnp.exp(-x[0]) + 9 * x[0]) / 2
    if case.name == "ring5":
        return lambda x: -jnp.min((jnp.linalg.norm(x) - np.arange(1, 6)) ** 2) / 0.04
    if isinstance(case.log_prob, Mixture):
        weights, means, sds = case.log_prob.weights, case.log_prob.means, case.log_prob.sds
        return lambda x: jax.nn.logsumexp(np.log(weights / sds**2) - ((x - means) ** 2).sum(1) / (2 * sds**2))
    return lambda x: case.log_prob(x[None])[0]


def blackjax_nuts(case: Case, dense: bool) -> Draw:
    """BlackJAX's NUTS after its own window adaptation, of 1000 steps."""
    log_prob = _in_jax(case)
    warm_up = blackjax.window_adaptation(blackjax.nuts, log_prob, is_mass_matrix_diagonal=not dense)
    (_, parameters), info = warm_up.run(jax.random.key(0), _starts(case, 1)[0], 1000)
    nuts = blackjax.nuts(log_prob, **parameters)

    def chain(x: Any, key: Any) -> Any:
        def step(state: Any, key: Any) -> Any:
            state, _ = nuts.step(key, state)
            return state, state.position

        return jax.lax.scan(step, nuts.init(x), jax.random.split(key, BLOCK))[1]

    @jax.jit
    def block(x: Any, index: int) -> Any:
        keys = jax.random.split(jax.random.key(1 + index), len(x))
        # One chain is faster without vmap.
        return chain(x[0], keys[0])[:, None] if len(x) == 1 else jax.vmap(chain, out_axes=1)(x, keys)

    return _in_blocks(block, np.asarray(info.state.position)[:500:-1])


PEERS: dict[str, tuple[Callable[..., Draw], tuple[int, ...]]] = {
    "TFP NUTS": (functools.partial(tfp_sampler, nuts=True), (1, 16, 128)),
    "TFP HMC": (functools.partial(tfp_sampler, nuts=False), (16, 128, 512)),
    "BlackJAX NUTS": (blackjax_nuts, (1, 16, 128)),
}
"""Each peer, and the chain counts to try, in rising order until one is no faster."""


def check_same_density(case: Case) -> None:
    """Also starts JAX, whose first compilation should not be charged to a sampler."""
    x = _starts(case, 3)
    differences = jax.jit(jax.vmap(_in_jax(case)))(x) - case.log_prob(tf.constant(x)).numpy()
    np.testing.assert_allclose(differences, differences[0], atol=1e-8)
