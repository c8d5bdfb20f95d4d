"""Train on eight Gaussians far from the origin, and count the modes: `python benchmarks/ring.py`."""

import tempfile
from pathlib import Path

import numpy as np

import tfmcgan
from tfmcgan.cli import main as command

ANGLES = np.arange(8) * np.pi / 4
CENTRES = 2000 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) + [5e4, -2e4]
SD = 50


def distances(x):
    return np.linalg.norm(x[..., None, :] - CENTRES, axis=-1)


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch, "ring.npy"), Path(scratch, "run")
        np.save(data, rng.normal(rng.choice(CENTRES, 20_000), SD))
        command(["train", f"--data={data}", f"--run_dir={run}"])
        chain = tfmcgan.load(run)
    away = distances(chain.sample(10_000))
    shares, nearest = np.bincount(away.argmin(1)) / len(away), away.min(1)
    inside = nearest < 4 * SD
    modes = distances(np.stack(list(chain.trace(200, range(51, 551)).values()))).argmin(-1)
    visited = np.logical_or.accumulate(modes[..., None] == np.arange(8)).all((1, 2))
    steps = visited.argmax() + 1 if visited.any() else "over 500"
    print(f"shares of the modes: {shares.min():.3f}–{shares.max():.3f}; in none: {1 - inside.mean():.1%}")
    print(f"their sd over the data's: {np.sqrt(np.mean(nearest[inside] ** 2) / 2) / SD:.2f}")
    print(f"steps until 200 chains have each visited all: {steps}")


if __name__ == "__main__":
    main()
