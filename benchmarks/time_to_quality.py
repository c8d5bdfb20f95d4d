"""Distance against training time on MNIST, for both recipes and a standard WGAN-GP.

python benchmarks/time_to_quality.py [--minutes 30] [--fast_minutes 3] [--out docs/time-to-quality.png]

Each finished curve is kept in --runs, so the command can be stopped and started again.
"""

import argparse
import json
import time
from pathlib import Path

from tfmcgan.cli.startup import start_tensorflow

start_tensorflow()

import keras  # noqa: E402
import numpy as np  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from wgan_baseline import WGAN  # noqa: E402

from tfmcgan import ChainGAN, load_data  # noqa: E402
from tfmcgan.callbacks import Anneal  # noqa: E402
from tfmcgan.evaluation.yardstick import Yardstick  # noqa: E402
from tfmcgan.files import atomic  # noqa: E402

SAMPLES, STEPS, POINTS = 2000, 20, 7


class Curve(keras.callbacks.Callback):
    """Measure at times that rise by halves, with the clock stopped. Compiling counts as training."""

    def __init__(self, minutes, measure, anneal, clock):
        super().__init__()
        self.clock = clock
        self.budget, self.measure, self.anneal, self.points = 60 * minutes, measure, anneal, []
        self.due = [self.budget / 1.5**halves for halves in reversed(range(POINTS))]

    def on_train_begin(self, logs=None):
        self.began = self.clock()

    def on_train_batch_end(self, batch, logs=None):
        spent = self.clock() - self.began
        if self.anneal and batch % 10 == 0:
            self.anneal.set_progress(spent / self.budget)
        if spent >= self.due[0]:
            self.points.append((spent / 60, self.measure()))
            self.due = [due for due in self.due if due > spent]
            self.model.stop_training = not self.due
            self.began = self.clock() - spent


def curve(model, draw, minutes, yardstick, clock):
    model.compile()
    anneal = Anneal() if isinstance(model, ChainGAN) and model.config.anneal else None
    if anneal:
        anneal.set_model(model)
    measured = Curve(minutes, lambda: yardstick.distance(yardstick.look(draw()).features), anneal, clock)
    batches = yardstick.data.stream(model.batch_size)
    model.fit(batches, steps_per_epoch=10**9, callbacks=[measured], shuffle=False, verbose=0)
    return measured.points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--fast_minutes", type=float, default=3)
    parser.add_argument("--out", default="docs/time-to-quality.png")
    parser.add_argument("--runs", type=Path, default=Path("runs/time-to-quality"))
    parser.add_argument("--cpu_time", action="store_true", help="for a single core that is shared")
    given = parser.parse_args()
    yardstick, clock = (
        Yardstick(load_data("mnist")),
        time.process_time if given.cpu_time else time.perf_counter,
    )

    def baseline(minutes):
        model = WGAN()
        return curve(model, lambda: model.draw(SAMPLES).numpy(), minutes, yardstick, clock)

    def chain(minutes, **settings):
        model = ChainGAN.for_data(yardstick.data, **settings)
        return curve(model, lambda: model.operator.sample(SAMPLES, STEPS), minutes, yardstick, clock)

    def kept(name, train, minutes, **settings):
        file = given.runs / f"{name}, {minutes:g} minutes.json"
        if not file.exists():
            given.runs.mkdir(parents=True, exist_ok=True)
            with atomic(file) as draft:
                draft.write_text(json.dumps(train(minutes, **settings)))
        return name, json.loads(file.read_text())

    curves = dict(
        [
            kept("WGAN-GP", baseline, given.minutes),
            kept("paper, mlp", chain, given.fast_minutes, arch="mlp", recipe="paper"),
            kept("fast, mlp", chain, given.fast_minutes, arch="mlp"),
            kept("fast, dcgan", chain, given.fast_minutes, arch="dcgan"),
        ]
    )
    goal = curves["WGAN-GP"][-1][1]
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    print("| model | minutes | distance | minutes to the WGAN-GP's last distance |\n|---|---|---|---|")
    for name, points in curves.items():
        axes.loglog(*np.transpose(points), "o-", markersize=4, label=name)
        reached = next((f"{minutes:.1f}" for minutes, distance in points if distance <= goal), "not reached")
        print(f"| {name} | {points[-1][0]:.1f} | {points[-1][1]:.2f} | {reached} |")
    axes.axhline(yardstick.floor(SAMPLES), linestyle="--", color="grey", label="held-out digits")
    axes.set(xlabel="minutes of training", ylabel="Fréchet distance")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(given.out, dpi=110)


if __name__ == "__main__":
    main()
