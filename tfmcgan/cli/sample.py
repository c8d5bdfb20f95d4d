"""Draw samples from a model, variations on your own pictures, or their missing parts."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags as absl_flags

from tfmcgan.cli import model_flags
from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.errors import UserError
from tfmcgan.files import check_apart, check_output, user_path

if TYPE_CHECKING:
    import numpy as np

    from tfmcgan.sampling import Chain

_SAMPLES = 100
_STEPS = 50
_FITTING_STEPS = 200
_MOST = 10**9


def define(flags: absl_flags.FlagValues) -> None:
    def count(name: str, text: str, least: int = 1) -> None:
        absl_flags.DEFINE_integer(name, None, text, least, _MOST, flag_values=flags)

    model_flags.define(flags, out="FILE.npy, FILE.png, or FILE.gif for the chains as they move")
    count("n", f"how many samples; by default {_SAMPLES}, rounded up to as many for each --start")
    usual_steps = f"{_STEPS}, or {_FITTING_STEPS} with --mask"
    count("steps", f"steps before a chain's first sample; by default {usual_steps}", 0)
    absl_flags.DEFINE_integer("seed", 0, "seed of the chains' noise", 0, 2**63 - 1, flag_values=flags)
    kinds = "a picture, a folder or zip of pictures, or a .npy or .npz"
    for name, text in [
        (
            "start",
            f"draw variations on these, or with --steps, --thin or a GIF run chains from them: {kinds}",
        ),
        ("mask", "keep --start where this is white or 1, and fill in the rest; one for all, or one each"),
    ]:
        absl_flags.DEFINE_string(name, None, text, flag_values=flags)
    count("thin", "take many samples from each chain, this many steps apart; in a GIF, steps between frames")
    count("chains", "how many chains share the samples of --thin; by default √n, or one for each --start")


def _check_flags(flags: absl_flags.FlagValues) -> Path:
    model_flags.check(flags)
    out = check_output(flags.out, ".npy", ".png", ".gif")
    if flags.mask is not None and flags.start is None:
        raise UserError("--mask needs --start, the pictures to fill in")
    if flags.chains and (not flags.thin or out.suffix.lower() == ".gif"):
        raise UserError("--chains goes with --thin, in a .npy or a .png; otherwise --n counts the chains")
    for name in ("start", "mask"):
        if (given := flags[name].value) is None:
            continue
        path = user_path(given)
        if not given or not path.exists():
            raise UserError(f"--{name} {given}: no such file or folder")
        check_apart(out, str(path.absolute()), f"--{name} {given}")
    return out


def _read_origin(flags: absl_flags.FlagValues, chain: "Chain") -> dict[str, "np.ndarray"]:
    import numpy as np

    from tfmcgan.data import read_images

    given = {"start": flags.start, "mask": flags.mask}
    # One more than can be used shows that some are left out.
    most = flags.n and flags.n + 1
    origin = {name: read_images(path, chain.shape, most) for name, path in given.items() if path}
    if "mask" in origin:
        if not np.isfinite(origin["mask"]).all():
            raise UserError(f"--mask {flags.mask} holds NaN or infinity")
        known = origin["mask"] > 0.5
        if known.all() or not known.any():
            raise UserError(
                f"--mask {flags.mask} keeps {'everything' if known.all() else 'nothing'}: "
                "make it white or 1 where --start is known, and black or 0 where it is to be filled in"
            )
    if origin and not np.array_equal(chain.values(origin["start"]), origin["start"], equal_nan=True):
        raise UserError(f"{chain.name} has constrained parameters, so its chains cannot begin at --start")
    return origin


def _plan(flags: absl_flags.FlagValues, starts: int, animated: bool, fitting: bool) -> tuple[int, int, range]:
    """The number of samples, the number of chains, and the steps at which each chain is looked at."""
    n = flags.n or math.ceil(_SAMPLES / max(starts, 1)) * max(starts, 1)
    steps = flags.steps
    if steps is None:
        steps = _FITTING_STEPS if fitting and not animated else _STEPS
    if animated:
        thin = flags.thin or 1
        return n, n, range(steps % thin, steps + 1, thin)
    if not flags.thin:
        return n, n, range(steps, steps + 1)
    chains = min(n, flags.chains or starts or math.ceil(math.sqrt(n)))
    return n, chains, range(steps, steps + math.ceil(n / chains) * flags.thin, flags.thin)


def run(flags: absl_flags.FlagValues) -> None:
    out = _check_flags(flags)
    start_tensorflow()
    import numpy as np
    from tqdm import tqdm

    from tfmcgan.loading import Generator, load
    from tfmcgan.sample_files import Pieces, SampleFile

    chain = load(flags.model)
    check_apart(out, (chain.data_options or {}).get("source"), "the model's training data")
    animated = out.suffix.lower() == ".gif"
    if isinstance(chain, Generator) and (flags.start or flags.thin or animated):
        raise chain.no_chain()
    origin: dict[str, Any] = _read_origin(flags, chain)
    starts = len(origin.get("start", ()))
    # A chain soon forgets its start, so its own steps give no variations.
    runs_chain = flags.steps is not None or flags.thin or animated or not chain.fits_codes
    origin["vary"] = varying = bool(starts and not flags.mask and not runs_chain)
    n, chains, times = _plan(flags, starts, animated, fitting=varying or bool(flags.mask))
    if isinstance(chain, Generator):
        times = range(1, 2)

    def pieces() -> Pieces:
        blocks = chain.walk(chains, times, flags.seed, progress=lambda steps: bar.update(steps), **origin)
        with tqdm(
            total=chains * times[-1],
            bar_format="{percentage:3.0f}% |{bar}| {remaining} left",
            file=sys.stdout,
            mininterval=0.2 if sys.stdout.isatty() else 10,
            disable=not times[-1],
        ) as bar:
            for first, index, block in blocks:
                if not np.isfinite(block).all():
                    raise UserError(f"{chain.name} gave NaN or infinity by step {times[index]:,}")
                place = index * chains + first
                yield place, chain.values(block if animated else block[: max(n - place, 0)])

    # Each column of a picture follows one chain, or one start.
    square = math.ceil(math.sqrt(n))
    columns = chains if chains < n else starts if 1 < starts <= min(n, 4 * square) else square
    shape = chain.values(np.zeros((1, *chain.shape))).shape[1:]
    dtype = np.dtype(chain.dtype.as_numpy_dtype)
    SampleFile(out, n, shape, dtype, columns, times if animated else range(1)).write(pieces())
    if starts > chains:
        print(f"only the first {chains:,} of the states in {flags.start} were used")
    written = _summary(n, chains, times, animated, isinstance(chain, Generator))
    print(f"wrote {out}: {f'{n:,} variations' if varying else written}")


def _summary(n: int, chains: int, times: range, animated: bool, independent: bool) -> str:
    if animated:
        return f"{n:,} chains at steps {times[0]:,} to {times[-1]:,}"
    if chains < n:
        return f"{n:,} samples from {chains:,} chains, thinned by {times.step:,} from step {times[0]:,}"
    return f"{n:,} samples" + ("" if independent else f" at step {times[0]:,}")
