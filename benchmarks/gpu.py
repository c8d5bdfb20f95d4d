"""Check and time the compiled train steps on a GPU, and train the convolutional autoencoder there.

python benchmarks/gpu.py FOLDER [--vae_minutes 8]; FOLDER comes from gpu_programs.py.
It needs JAX alone. It runs the programs that XLA would, but not TensorFlow's own GPU runtime.
"""

import argparse
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from gpu_job import CHECKED_STEPS, STEPS_AT_ONCE, TEST_ROWS, Job
from jax.extend.backend import get_backend
from scipy.special import logsumexp

MNIST = np.load(Path(__file__).parent.parent / "tfmcgan/data/mnist.npz")
TRAIN, TEST = MNIST["x_train"][..., None], MNIST["x_test"][..., None]


def check_and_time(folders):
    with ThreadPoolExecutor() as pool:
        jobs = list(pool.map(lambda folder: Job(folder, get_backend()), folders))
    print(f"| on {jobs[0].device.device_kind} | losses | TensorFlow's on the CPU | ms an iteration |")
    print("|---|---|---|---|")
    for folder, job in zip(folders, jobs, strict=True):
        rows = np.arange(len(TRAIN))
        losses = job.train_on(TRAIN, rows, CHECKED_STEPS), np.load(folder / "losses.npy")
        times = timeit.repeat(lambda job=job, rows=rows: job.train_on(TRAIN, rows), number=1, repeat=3)
        shown = " | ".join(", ".join(f"{loss:.5g}" for loss in part) for part in losses)
        print(f"| {folder.name} | {shown} | {1000 * np.median(times) / STEPS_AT_ONCE:.2f} |", flush=True)


def likelihood(job, samples):
    """−bound and −log p(x) on the test set, each with its standard error."""
    blocks = np.arange(len(TEST), dtype=np.int32).reshape(-1, TEST_ROWS)
    weights = np.hstack(
        [[job.call("test", TEST[rows], rows, np.int32(each)) for each in range(samples)] for rows in blocks]
    ).astype(float)
    losses = -weights.mean(0), np.log(samples) - logsumexp(weights, 0)
    return [f"{loss.mean():.2f} ± {loss.std() / np.sqrt(len(loss)):.2f}" for loss in losses]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vae_minutes", type=float, help="train and test the autoencoder, and nothing else")
    parser.add_argument("--samples", type=int, default=100, help="importance samples for each test image")
    given = parser.parse_args()
    if not given.vae_minutes:
        check_and_time(sorted(given.folder.iterdir()))
        return
    job = Job(given.folder / "vae", get_backend())
    print(f"{job.fit(TRAIN, seconds=60 * given.vae_minutes):,} iterations", flush=True)
    print("−bound {}, −log p(x) {}".format(*likelihood(job, given.samples)))


if __name__ == "__main__":
    main()
