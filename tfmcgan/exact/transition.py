"""One exact step: the learned proposal under `metropolis`, and then perhaps a Hamiltonian move."""

import dataclasses
import functools
from typing import Any, NamedTuple

import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import run_chain, select
from tfmcgan.exact.hamiltonian import hamiltonian
from tfmcgan.exact.proposal import Proposal
from tfmcgan.kernels import Evaluated, metropolis
from tfmcgan.leapfrog import locate
from tfmcgan.noise import Seed
from tfmcgan.targets import LogProb

_LEARNED_MOVES = 5
"""For each Hamiltonian move, which costs about as much as ten of them."""


class Moves(NamedTuple):
    """Which parts a step has. The graph depends on these, so they are plain Python values."""

    couplings: bool
    hamiltonian: bool

    def __str__(self) -> str:
        proposal = "a coupling network" if self.couplings else "a fitted Gaussian"
        if self.hamiltonian:
            return f"{_LEARNED_MOVES} proposals from {proposal}, then a Hamiltonian move"
        return f"a proposal from {proposal}"


class Outcome(NamedTuple):
    """Which rows accepted the (last) learned move, and which the Hamiltonian one."""

    accepted: Any
    accepted_locally: Any


@dataclasses.dataclass(frozen=True)
class Transition:
    """A step on `Evaluated` positions. It has a Hamiltonian move if it has a `step_size`."""

    log_prob: LogProb
    proposal: Proposal
    step_size: tf.Tensor | None

    def enter(self, x: tf.Tensor, seed: Seed) -> Evaluated:
        """The state that a step takes, for rows `x` of the target's space."""
        return Evaluated(self.proposal.encode(x, seed), self.log_prob(x))

    def _latent_log_prob(self, latent: tf.Tensor) -> tf.Tensor:
        position = self.proposal.decode(latent)
        return self.log_prob(position.x) + position.log_volume

    def __call__(self, here: Evaluated, seed: Seed) -> tuple[Evaluated, Any]:
        learned_seed, local_seed = noise.split(seed)
        learned = metropolis(self.proposal, lambda position: self.log_prob(position.x))
        if self.step_size is None:
            here, info = learned(here, learned_seed)
            return here, Outcome(info.accepted, tf.zeros_like(info.accepted))
        here, accepted = run_chain(
            learned, here, _LEARNED_MOVES, learned_seed, trace=lambda _, info: info.accepted
        )
        # In the latent space the target is close to N(0, I), so one step size serves everywhere.
        at = functools.partial(locate, self._latent_log_prob)
        point, local = hamiltonian(at, self.step_size)(at(here.state.latent), local_seed)
        position = self.proposal.decode(point.z)
        there = Evaluated(position, point.log_prob - position.log_volume)
        return select(local.accepted, there, here), Outcome(accepted[-1], local.accepted)
