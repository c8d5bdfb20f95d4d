"""Training in a run folder: `fit` with a budget, checkpoints and logs, then a picture and an export."""

import csv
import math
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tqdm import tqdm

from tfmcgan import cluster
from tfmcgan.callbacks import Anneal, SampleGrid, draw_chains
from tfmcgan.data import Data
from tfmcgan.errors import UserError, tensorflow_cause
from tfmcgan.files import atomic
from tfmcgan.loading import load
from tfmcgan.locations import versions
from tfmcgan.runs import Progress, Run, diverged
from tfmcgan.serving import export

PICTURE = "samples.png"
EXPORTS = "saved_model"
_EPOCH = 1000
"""Iterations between rows of the log."""
_ENDLESS = 10**6
_CHECKPOINT_SECONDS = 20
_RATE_ITERATIONS = 10
_MOST_SKIPPED = 20
_VALIDATION_ROWS = 1024


class _Supervisor(keras.callbacks.Callback):
    """Spend the run's budget, so that stopping after any iteration loses nothing."""

    def __init__(self, run: Run, progress: Progress, anneal: Anneal | None) -> None:
        super().__init__()
        self.run, self.progress, self.anneal = run, progress, anneal
        self.signalled = self.interrupted = False
        self._saved_at = progress.seconds
        self._began = time.monotonic() - progress.seconds
        self.bar = tqdm(
            total=1.0,
            initial=progress.fraction(run.config),
            desc="compiling",
            bar_format="{percentage:3.0f}% |{bar}| {remaining} left, {desc}",
            file=sys.stdout,
            mininterval=0.5 if sys.stdout.isatty() else 30,
            miniters=0,
            smoothing=0.1,
            disable=not run.writes,
        )

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        # A checkpoint holds the current rates, so a resumed run follows the same staircase.
        if self.anneal and self.progress.iteration % _RATE_ITERATIONS == 0:
            self.anneal.set_progress(self.progress.fraction(self.run.config))

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        progress = self.progress
        progress.iteration += 1
        clock = [time.monotonic() - self._began, float(self.signalled)]
        progress.seconds, signalled = cluster.average(self.model.distribute_strategy, clock)
        # A model that skips its diverged batches can survive a few. Their loss may well be finite.
        skipped = logs.get("skipped", 0 if math.isfinite(logs["loss"]) else math.inf)
        if skipped * (batch + 1) > _MOST_SKIPPED:
            raise diverged(progress)
        fraction = progress.fraction(self.run.config)
        self.interrupted = signalled > 0
        self.model.stop_training = self.interrupted or fraction >= 1
        if progress.seconds - self._saved_at > _CHECKPOINT_SECONDS and not self.model.stop_training:
            self._save()
        self.bar.set_description_str(f"iteration {progress.iteration:,}{self._quality()}", refresh=False)
        self.bar.update(min(fraction, 1) - self.bar.n)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        progress = self.progress
        progress.log.append({"iteration": progress.iteration, "seconds": round(progress.seconds, 1), **logs})
        if self.model.stop_training:
            self._save()
        if self.run.writes:
            with atomic(self.run.folder / "metrics.csv") as draft, draft.open("w", newline="") as file:
                writer = csv.DictWriter(file, list(progress.log[-1]), extrasaction="ignore")
                writer.writeheader()
                writer.writerows(progress.log)

    def _quality(self) -> str:
        return f", val_loss {self.progress.log[-1]['val_loss']:.4g}" if self.progress.log else ""

    def _save(self) -> None:
        self.run.save(self.model, self.progress)
        self._saved_at = self.progress.seconds

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """The first signal stops after this iteration, and a second stops at once."""

        def stop(*_: Any) -> None:
            if self.signalled:
                raise KeyboardInterrupt
            self.signalled = True

        def carry_on(*_: Any) -> None:
            # Time spent suspended, as by Ctrl-Z, is not training.
            self._began = time.monotonic() - self.progress.seconds

        wanted = {"SIGINT": stop, "SIGTERM": stop, "SIGCONT": carry_on}
        handlers = {
            sign: signal.signal(sign, wanted[sign.name]) for sign in signal.Signals if sign.name in wanted
        }
        try:
            yield
        finally:
            self.bar.close()
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _model_for(run: Run, data: Data) -> Any:
    if run.config.model is None:
        model = run.model_class.for_data(data, seed=run.config.seed, **run.config.settings)
        budget = {} if run.config.iterations or run.config.minutes else {"minutes": model.default_minutes}
        run.update(model=model.get_config(), fingerprint=data.fingerprint, **budget)
        return model
    if run.config.fingerprint != data.fingerprint:
        raise UserError(f"{data.source} has changed since the run in {run.folder} began, so it cannot resume")
    # Before the first checkpoint, the model still has to take its scaling from the data.
    return (
        run.rebuild_model()
        if run.checkpoints()
        else run.model_class.for_data(data, seed=run.config.seed, **run.config.settings)
    )


def _budget(run: Run) -> tuple[int | None, float | None]:
    return run.config.iterations, run.config.minutes


def _fit(run: Run, model: Any, data: Data, progress: Progress, anneal: Anneal | None) -> None:
    replicas = model.distribute_strategy.num_replicas_in_sync
    batch_size = model.batch_size * replicas
    supervisor = _Supervisor(run, progress, anneal)
    callbacks: list[keras.callbacks.Callback] = [supervisor]
    if run.writes:
        events = run.folder / "tensorboard"
        callbacks += [
            keras.callbacks.TensorBoard(events, write_graph=False),
            SampleGrid(log_dir=events, every=2),
        ]
    held_out = (data.test or data).stream(_VALIDATION_ROWS // 4 * replicas, 0)
    with supervisor.stopping_on_signals():
        model.fit(
            data.stream(batch_size, run.config.seed, progress.iteration),
            steps_per_epoch=_EPOCH,
            initial_epoch=len(progress.log),
            epochs=_ENDLESS,
            validation_data=held_out.take(4),
            callbacks=callbacks,
            shuffle=False,
            verbose=0,
        )
    if supervisor.interrupted:
        raise KeyboardInterrupt(
            f"stopped and saved at iteration {progress.iteration:,}; "
            f"continue with --run_dir {run.folder} --resume"
        )


def _current_export(run: Run) -> Path | None:
    """The newest export, if it came after the last checkpoint and still opens."""
    exports = versions(run.folder / EXPORTS)
    if exports and (newest := exports[max(exports)]).stat().st_mtime >= run.checkpoints()[-1].stat().st_mtime:
        with suppress(UserError):
            load(newest)
            return newest
    return None


def train(run: Run, data: Data, strategy: Any = None) -> tuple[Any, Progress, Path | None]:
    """Train until the run's budget is spent. Returns the model, how far it got, and its export."""
    with (strategy or cluster.strategy()).scope():
        model = _model_for(run, data)
        model.compile()
    anneal = Anneal()
    # It notes the peak rates, before the checkpoint lowers them.
    anneal.set_model(model)
    progress = run.restore(model)
    if progress.fraction(run.config) >= 1 and _budget(run) != _budget(Run.open(run.folder)):
        raise UserError(
            f"the run has had {progress.iteration:,} iterations and {progress.seconds / 60:.1f} minutes: "
            "--iterations and --minutes are totals"
        )
    # Only now is a new budget or a new place for the data known to be sound.
    run.update()
    if progress.fraction(run.config) < 1:
        try:
            _fit(run, model, data, progress, anneal if getattr(model.config, "anneal", True) else None)
        except tf.errors.OpError as error:
            cause = tensorflow_cause(error)
            raise UserError(f"training stopped, and the last checkpoint is kept: {cause}") from error
    if not run.writes:
        return model, progress, None
    # Read back without the strategy, so that the export is the same from any number of devices.
    model = run.restore_model()
    model.data_options = run.config.data
    newest = _current_export(run) or export(model, run.folder / EXPORTS)
    with atomic(run.folder / PICTURE) as draft:
        draw_chains(load(model)).save(draft)
    return model, progress, newest
