"""Inpaint the lower half of MNIST digits, and vary them: `python benchmarks/inpainting.py [MODEL ...]`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tfmcgan
from tfmcgan import pictures
from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.data import Data
from tfmcgan.locations import SHIPPED

DIGITS = 1000
KNOWN_ROWS = 14
CLAMPED_STEPS = 50
SHOWN = 24


def baselines(data: Data, digits: np.ndarray, known: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    yield "nothing hidden", digits
    yield "black", np.zeros_like(digits)
    yield "the mean image", data.mean
    training = data.take(slice(None))
    tops = training[:, known]
    nearest = (np.square(tops).sum(1) - 2 * digits[:, known] @ tops.T).argmin(1)
    yield "the training image with the nearest upper half", training[nearest]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=SHIPPED)
    parser.add_argument("--steps", type=int, nargs="+", default=[200])
    parser.add_argument("--picture", type=Path, help="a PNG to write, with one line of digits for each row")
    options = parser.parse_args()
    start_tensorflow()
    from tfmcgan.classifier import Classifier

    data = tfmcgan.load_data("mnist")
    classify = Classifier(data)
    digits, labels = data.test.take(slice(DIGITS)), data.test.labels[:DIGITS]
    known = np.zeros(data.shape, bool)
    known[:KNOWN_ROWS] = True

    fillings, variations = dict(baselines(data, digits, known)), {}
    for model in options.models:
        # The model is never shown the hidden half.
        chain, shown = tfmcgan.load(model), digits * known
        start = np.where(known, shown, chain.sample(DIGITS, steps=0))
        clamped = tfmcgan.run_chain(tfmcgan.clamp(chain.kernel, shown, known), start, CLAMPED_STEPS, seed=0)
        fillings[f"`{model}`, `clamp`, {CLAMPED_STEPS} steps"] = clamped.numpy()
        states = chain.trace(DIGITS, sorted(options.steps), start=shown, mask=known)
        fillings |= {f"`{model}`, `inpaint`, {steps} steps": x for steps, x in states.items()}
        variations |= {f"`{model}`, one step": chain.run(digits), f"`{model}`, `vary`": chain.vary(digits)}
    filled = {name: np.where(known, digits, filling) for name, filling in fillings.items()}

    tables = [("lower half", filled, ~known), ("whole digit", variations, np.ones_like(known))]
    for title, results, changed in tables:
        print(f"\n| {title} | true label read, ± standard error | root mean square change |\n|---|---|---|")
        for name, x in results.items():
            right = np.mean(classify(x)[1] == labels)
            spread = 100 * np.sqrt(right * (1 - right) / DIGITS)
            change = np.sqrt(np.square(x - digits)[:, changed].mean())
            print(f"| {name} | {right:.1%} ± {spread:.1f} | {change:.3f} |")
    if options.picture:
        pictures.grid(np.concatenate([x[:SHOWN] for x in filled.values()]), SHOWN).save(options.picture)


if __name__ == "__main__":
    main()
