"""Evidence about one chain: whether it reaches the data, stays there, and mixes."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfmcgan import report
from tfmcgan.data import Data, load_data
from tfmcgan.errors import UserError
from tfmcgan.evaluation import convergence, mixing, quality
from tfmcgan.evaluation.verdict import FEWEST_SAMPLES, verdict
from tfmcgan.evaluation.walk import JUDGED_STEP, Runner, Sampler, walk
from tfmcgan.evaluation.yardstick import Yardstick, yardstick_for
from tfmcgan.features import PRETRAINED
from tfmcgan.pictures import SHOWN_STEPS
from tfmcgan.report_folder import FORMAT, GENERATOR, check_folder

_FILM_CHAINS, _FILM_STEPS = 4, 19

_log = logging.getLogger(__name__)


def _open(model: Any) -> Sampler:
    if hasattr(model, "sample") and hasattr(model, "run"):
        return model
    from tfmcgan.loading import load

    return load(model)


def _data_for(model: Sampler, data: Any) -> Data:
    trained_on = getattr(model, "data_options", None) or {}
    if data is None:
        if not trained_on:
            raise UserError(f"{model.name} does not record its training data: name it with --data, or data=")
        data = load_data(**trained_on)
        fingerprint = getattr(model, "data_fingerprint", None)
        if fingerprint and fingerprint != data.fingerprint:
            raise UserError(
                f"{data.source} has changed since {model.name} was trained on it: "
                "to compare with it as it is now, name it with --data, or data="
            )
        return data
    if isinstance(data, Data):
        return data
    options = data if isinstance(data, dict) else {"source": data}
    return load_data(**{"image_size": trained_on.get("image_size"), **options})


def _prepare(
    model: Any, data: Any, chains: int | None, features: str | None, seed: int
) -> tuple[Sampler, Runner, Yardstick]:
    if chains is not None and chains < FEWEST_SAMPLES:
        raise UserError(f"an evaluation needs at least {FEWEST_SAMPLES} chains, not {chains}")
    if features is not None and features not in PRETRAINED:
        raise UserError(f"unknown features {features!r}; choose from {', '.join(PRETRAINED)}")
    sampler = _open(model)
    data = _data_for(sampler, data)
    return sampler, Runner(sampler, data, seed), yardstick_for(data, features)


def _default_chains(shape: tuple[int, ...], features: str | None) -> int:
    """2,000 up to 32×32 colour. Larger states and pretrained features cost more, and get fewer."""
    return int(np.clip(2000 * 32 * 32 * 3 / math.prod(shape), 250, 500 if features else 2000))


def evaluate(
    model: Any,
    data: Any = None,
    out: str | Path | None = None,
    *,
    steps: int = 10_000,
    chains: int | None = None,
    features: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Measure a chain, and return what `metrics.json` holds. `result["verdict"]` says it in words.

    Args:
        model: whatever `tfmcgan.load` takes, or any object with `name`, `shape`, `sample` and `run`.
        data: a `Data`, a source for `load_data`, or a dict of its arguments. By default the training data.
        out: a folder for `metrics.json` and `report.html`.
        steps: how far the longest chains run.
        chains: how many samples each distance rests on, if there are as many held-out examples.
        features: "dinov2" or "resnet18", to compare photographs through a pretrained network.
    """
    if steps < JUDGED_STEP:
        raise UserError(f"an evaluation needs at least {JUDGED_STEP} steps, not {steps}")
    folder = None if out is None else check_folder(out)
    sampler, runner, yardstick = _prepare(model, data, chains, features, seed)
    chains = chains or _default_chains(yardstick.data.shape, features)
    count = min(chains, yardstick.held_out.count)

    _log.info("running %s chains from noise and %s from data", f"{chains:,}", f"{count:,}")
    walked = walk(runner, yardstick, chains, count, steps)
    _log.info("measuring quality and mixing")
    seen = yardstick.look(walked.samples)
    memory = mixing.mixing(runner, yardstick, walked)
    curve = convergence.curve(walked.stages, yardstick, count, np.array(memory["autocorrelation"]))
    copying, neighbours = quality.copying(walked.samples, yardstick)
    metrics: dict[str, Any] = {
        "setting": {
            "model": str(sampler.name),
            "data": yardstick.data.source,
            "examples": len(yardstick.data),
            "held_out": "split off" if yardstick.held_out.data is yardstick.data else "test split",
            "features": yardstick.name,
            "feature_variance": yardstick.spread,
            "chains": chains,
            "samples": count,
            "steps": steps,
            "seed": seed,
        },
        "quality": {"step": JUDGED_STEP, **quality.quality(walked.samples, seen, yardstick, count)},
        "classes": quality.class_balance(seen, yardstick),
        "modes": quality.mode_coverage(seen, yardstick),
        "copying": copying,
        "curve": curve,
        "mixing": memory,
        "transitions": mixing.transitions(runner, yardstick, 5 * chains),
        "single_chain": mixing.single_chain(runner, yardstick, steps),
    }
    starts = np.concatenate([runner.start(_FILM_CHAINS), yardstick.held_out.first(_FILM_CHAINS).take()])
    film = mixing.film(runner, starts, _FILM_STEPS)
    metrics["convergence"] = {
        **convergence.convergence(curve, yardstick.spread),
        "diverged_by": runner.diverged_by,
    }
    metrics = {"format": FORMAT, "generator": GENERATOR, "verdict": verdict(metrics), **metrics}
    if folder:
        states = {stage.step: stage.examples for stage in walked.stages}
        gallery = report.Gallery(
            yardstick.held_out.first(len(states[JUDGED_STEP])).take(),
            states,
            film,
            neighbours,
        )
        report.write(folder, metrics, gallery)
    return metrics


def summary(
    model: Any,
    data: Any = None,
    steps: Sequence[int] = SHOWN_STEPS,
    chains: int = 10_000,
    *,
    features: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """The main figures and no verdict, for studies of many runs. Pass the same `Data` object each time.

    `distance` has one entry for each of the sorted `steps`. Class figures are for the last, or None.
    """
    _, runner, yardstick = _prepare(model, data, chains, features, seed)
    count = min(chains, yardstick.held_out.count)
    steps = sorted(set(steps))
    x, distances = runner.start(chains), []
    for first, last in zip([0, *steps], steps, strict=False):
        x = runner.run(x, first, last)
        seen = yardstick.look(x)
        distances.append(yardstick.distance(seen.features[:count]))
    if runner.diverged_by is not None:
        raise UserError(f"the chain diverges: states are NaN or huge by step {runner.diverged_by}")
    classes = quality.class_balance(seen, yardstick) or {}
    moves = mixing.transitions(runner, yardstick, chains) or {}
    return {
        "steps": steps,
        "distance": distances,
        "floor": yardstick.floor(count),
        "samples": count,
        "class_shares": classes.get("shares"),
        "class_total_variation": classes.get("total_variation"),
        **{
            name: moves.get(name)
            for name in ("matrix", "stationary", "second_eigenvalue", "detailed_balance_gap")
        },
    }
