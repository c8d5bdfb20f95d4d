"""The sampler's defaults and limits, which the command checks before TensorFlow loads."""

from tfmcgan.errors import UserError

CHAINS = 32
DRAWS = 4000
SPREAD = 10.0
DRAWS_SUFFIXES = (".npy", ".nc")

MAX_DIM = 1000
"""The whitening is a dense matrix, whose cost grows with the cube of the dimension."""
MAX_CHAINS = 65_536
MAX_VALUES = 1_000_000_000


def check_search(dim: int, spread: float) -> None:
    """Refuse a space that tempering could not search."""
    if dim > MAX_DIM:
        raise UserError(f"the learned sampler takes at most {MAX_DIM:,} dimensions, not {dim:,}")
    if not 1e-50 < spread < 1e50:
        raise UserError(f"spread must be between 1e-50 and 1e50, not {spread}")


def check_size(chains: int, draws: int, dim: int) -> None:
    """Refuse a run whose draws could not be judged, or held."""
    if not 1 <= chains <= MAX_CHAINS:
        raise UserError(f"chains must be from 1 to {MAX_CHAINS:,}, not {chains:,}")
    if draws < 8:
        raise UserError(f"it takes at least 8 draws to tell whether chains have mixed, not {draws}")
    if chains * draws * dim > MAX_VALUES:
        raise UserError(
            f"chains × draws × dim is {chains * draws * dim:,}; the most is {MAX_VALUES:,} (8 GB)"
        )
