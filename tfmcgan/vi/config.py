"""Settings for variational posteriors and the autoencoder. No TensorFlow."""

import dataclasses
from typing import Any, Self

from tfmcgan.errors import UserError

MAX_ACCEPT_STEPS = 4
MAX_FULL_COVARIANCE_DIM = 1000
_USUAL_FULL_COVARIANCE_DIM = 200


def _setting(default: Any, help: str, *allowed: Any) -> Any:
    """A field with its choices if it is a string, or with its lowest and highest value if it is a number."""
    if isinstance(default, str):
        help = f"{help}: {', '.join(allowed)}"
    return dataclasses.field(default=default, metadata={"help": help, "allowed": allowed})


@dataclasses.dataclass(frozen=True)
class _Settings:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, allowed = getattr(self, field.name), field.metadata["allowed"]
            if field.type is str:
                wanted, sound = f"one of {', '.join(allowed)}", value in allowed
            elif field.type is bool:
                wanted, sound = "true or false", isinstance(value, bool)
            else:
                kind, types = ("whole number", (int,)) if field.type is int else ("number", (int, float))
                wanted = f"a {kind} from {allowed[0]:g} to {allowed[1]:g}"
                sound = isinstance(value, types) and allowed[0] <= value <= allowed[1]
            if not sound:
                raise UserError(f"{field.name} must be {wanted}, not {value!r}")

    def replace(self, **settings: Any) -> Self:
        """A copy with some settings changed."""
        names = [field.name for field in dataclasses.fields(self)]
        if unknown := settings.keys() - set(names):
            raise UserError(f"unknown setting {min(unknown)!r}; choose from {', '.join(names)}")
        return dataclasses.replace(self, **settings)


@dataclasses.dataclass(frozen=True)
class PosteriorConfig(_Settings):
    """The chain that `MCVI.for_target` builds, and how it is fitted."""

    transition: str = _setting(
        "annealed", "the kind of move", "annealed", "hamiltonian", "metropolis", "gibbs", "overrelaxation"
    )
    steps: int = _setting(8, "transitions in the chain; 0 fits a Gaussian alone", 0, 1024)
    leapfrog_steps: int = _setting(1, "leapfrog steps in each transition", 1, 64)
    hidden: int = _setting(32, "units in the momentum and reverse models; 0 makes them linear", 0, 4096)
    covariance: str = _setting(
        "auto",
        f"of the Gaussian start, where auto is full up to {_USUAL_FULL_COVARIANCE_DIM} dimensions",
        *("auto", "full", "diagonal"),
    )
    epochs: int = _setting(40, "training time, in units of 50 updates", 0, 1_000_000)
    batch_size: int = _setting(32, "chains in each update", 1, 65_536)
    learning_rate: float = _setting(0.01, "Adam's first learning rate", 1e-8, 1)

    def full_covariance(self, dim: int) -> bool:
        """Whether the start has a full covariance, for a target of `dim` dimensions."""
        if self.covariance == "full" and dim > MAX_FULL_COVARIANCE_DIM:
            raise UserError(f"a full covariance allows {MAX_FULL_COVARIANCE_DIM} dimensions, not {dim}")
        return self.covariance == "full" or (self.covariance == "auto" and dim <= _USUAL_FULL_COVARIANCE_DIM)


@dataclasses.dataclass(frozen=True)
class VAEConfig(_Settings):
    """The Hamiltonian variational autoencoder, and how it is trained."""

    arch: str = _setting("dense", "the encoder and decoder", "dense", "conv")
    leapfrog_steps: int = _setting(8, "leapfrog steps after the first draw; 0 is a plain VAE", 0, 64)
    inference_network: bool = _setting(True, "start each chain from an encoder, not from one shared Gaussian")
    latent: int = _setting(32, "dimensions of the code", 1, 4096)
    hidden: int = _setting(300, "units in each dense layer", 1, 16_384)
    batch_size: int = _setting(100, "images in each update", 1, 65_536)
    learning_rate: float = _setting(2e-3, "Adam's first learning rate", 1e-8, 1)
