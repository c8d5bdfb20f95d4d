"""Learned Markov chains. Each name is imported on first use, because TensorFlow takes seconds to load."""

import importlib
from typing import Any

_HOMES = {
    "load_data": "data",
    "run_chain": "chain",
    "clamp": "kernels",
    "metropolis": "kernels",
    "as_tfp_kernel": "tfp_kernel",
    "Operator": "gan.operators",
    "Critic": "gan.critic",
    "ChainGAN": "gan.model",
    "MCVI": "vi.posterior",
    "HamiltonianTransition": "vi.transitions",
    "mcvi_bound": "vi.bound",
    "HamiltonianVAE": "vi.vae",
    "LearnedSampler": "exact.sampler",
    "export": "serving",
    "load": "loading",
    "evaluate": "evaluation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
