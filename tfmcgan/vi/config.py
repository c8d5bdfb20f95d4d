"""Settings for variational posteriors and the autoencoder. No TensorFlow."""

import dataclasses
from typing import Any, Self

from tfmcgan.errors import UserError
from tfmcgan.settings import Settings, setting

RUNS = 20_000
TEST_SAMPLES = 100
MAX_TEST_SAMPLES = 100_000
MIN_RUNS = 100
MAX_VALUES = 200_000_000
MAX_ACCEPT_STEPS = 4
MAX_GIBBS_DIM = 100
MAX_FULL_COVARIANCE_DIM = 1000
_USUAL_FULL_COVARIANCE_DIM = 200
# These draw a new momentum for each move, so they need longer moves to get anywhere.
_FEW_LONG_MOVES = {"steps": 2, "leapfrog_steps": 4}


def check_runs(runs: int, dim: int) -> None:
    """Refuse a number of runs that could not be judged, or held."""
    if runs < MIN_RUNS:
        raise UserError(f"it takes at least {MIN_RUNS} runs to judge a posterior, not {runs}")
    if runs * dim > MAX_VALUES:
        raise UserError(f"runs × dim is {runs * dim:,}, and the most is {MAX_VALUES:,}: ask for fewer runs")


@dataclasses.dataclass(frozen=True)
class PosteriorConfig(Settings):
    """The chain that `MCVI.for_target` builds, and how it is fitted."""

    transition: str = setting(
        "annealed", "the kind of move", "annealed", "hamiltonian", "metropolis", "gibbs", "overrelaxation"
    )
    steps: int = setting(8, "transitions in the chain; 0 fits a Gaussian alone", 0, 1024)
    leapfrog_steps: int = setting(1, "leapfrog steps in each transition", 1, 64)
    hidden: int = setting(32, "units in the momentum and reverse models; 0 makes them linear", 0, 4096)
    covariance: str = setting(
        "auto",
        f"of the Gaussian start, where auto is full up to {_USUAL_FULL_COVARIANCE_DIM} dimensions",
        *("auto", "full", "diagonal"),
    )
    epochs: int = setting(24, "training time, in units of 50 updates", 0, 1_000_000)
    batch_size: int = setting(32, "chains in each update", 1, 65_536)
    learning_rate: float = setting(0.015, "Adam's first learning rate, times √D", 1e-8, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transition == "metropolis" and self.steps > MAX_ACCEPT_STEPS:
            raise UserError(f"each accept step doubles the cost, so steps may be {MAX_ACCEPT_STEPS} at most")

    @classmethod
    def of(cls, **settings: Any) -> Self:
        """These settings, and for the rest the defaults that suit their transition."""
        usual = _FEW_LONG_MOVES if settings.get("transition") in ("hamiltonian", "metropolis") else {}
        return cls().replace(**usual | settings)

    def check_dim(self, dim: int) -> None:
        """Refuse a target too large for these settings."""
        if self.transition in ("gibbs", "overrelaxation") and dim > MAX_GIBBS_DIM:
            raise UserError(f"the {self.transition} transition allows {MAX_GIBBS_DIM} dimensions, not {dim}")
        if self.covariance == "full" and dim > MAX_FULL_COVARIANCE_DIM:
            raise UserError(f"a full covariance allows {MAX_FULL_COVARIANCE_DIM} dimensions, not {dim}")

    def full_covariance(self, dim: int) -> bool:
        """Whether the start has a full covariance, for a target of `dim` dimensions."""
        return self.covariance == "full" or (self.covariance == "auto" and dim <= _USUAL_FULL_COVARIANCE_DIM)


@dataclasses.dataclass(frozen=True)
class VAEConfig(Settings):
    """The Hamiltonian variational autoencoder, and how it is trained."""

    arch: str = setting("dense", "the encoder and decoder", "dense", "conv")
    leapfrog_steps: int = setting(8, "leapfrog steps after the first draw; 0 is a plain VAE", 0, 64)
    inference_network: bool = setting(True, "start each chain from an encoder, not from one shared Gaussian")
    latent: int = setting(32, "dimensions of the code", 1, 4096)
    hidden: int = setting(300, "units in each dense layer", 1, 16_384)
    batch_size: int = setting(100, "images in each update", 1, 65_536)
    warm_up: int = setting(1000, "first updates, over which the cost of the code is phased in", 0, 10**9)
    learning_rate: float = setting(3e-3, "Adam's first learning rate", 1e-8, 1)
