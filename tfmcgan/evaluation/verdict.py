"""From measurements to plain words. Every limit that a chain can fail on is here or named here."""

from collections.abc import Iterator
from typing import Any, NamedTuple

COLLAPSED_VARIANCE = 0.02
STUCK_STEP_SIZE = 0.001
MOST_EXTRA_COPIES = 0.2
FEWEST_SAMPLES = 30
MOST_CLASS_VARIATION = 0.25
MOST_MISSED_SHARE = 0.1
MOST_EXCESS = 0.15
SLOWEST_AUTOCORRELATION = 0.5
SLOWEST_EIGENVALUE = 0.99
IGNORED_INPUT = 0.001
_GRADES = {
    0.01: "close to held-out data",
    0.05: "good, though not as good as real data",
    MOST_EXCESS: "rough",
}
_HEADLINES = {
    "diverges": "The chain diverges.",
    "collapsed": "The chain collapses to nearly one output.",
    "stuck": "The chain does not move: the operator copies its input.",
    "memorises": "The chain replays its training data.",
    "too_few_samples": "There are too few examples to judge the chain by.",
    "drops_classes": "The chain drops classes.",
    "drops_modes": "The chain misses parts of the data.",
    "poor_samples": "The samples are far from the data.",
    "unbalanced": "The classes are out of proportion.",
    "slow_mixing": "The chain mixes too slowly.",
    "not_converged": "The chain does not forget where it started.",
    "drifts": "The chain drifts away from the data.",
}

Metrics = dict[str, Any]


class Check(NamedTuple):
    fault: str
    """What a chain that fails this check is diagnosed with."""
    title: str
    passed: bool
    finding: str


def _grade(quality: Metrics, spread: float) -> str | None:
    """None for poor. With few samples the distance is noisy, by about a quarter of the floor."""
    noise = quality["floor"] / spread / 4
    if quality["excess"] > MOST_EXCESS + noise:
        return None
    if noise > min(_GRADES) and quality["excess"] <= noise:
        return "like held-out data, as far as so few examples can show"
    return next((words for limit, words in _GRADES.items() if quality["excess"] <= limit), "rough")


def _soundness(metrics: Metrics) -> Iterator[Check]:
    diverged = metrics["convergence"]["diverged_by"]
    finding = "No state overflowed." if diverged is None else f"States are NaN or huge by step {diverged:,}."
    yield Check("diverges", "Stays finite", diverged is None, finding)
    variety = metrics["quality"]["variance_ratio"]
    finding = f"Samples have {variety:.0%} of the data's variance."
    yield Check("collapsed", "Varies", variety >= COLLAPSED_VARIANCE, finding)
    size = metrics["mixing"]["step_size"]
    finding = f"One step changes a state by {size:.0%} of the squared distance between two examples."
    yield Check("stuck", "Moves", size >= STUCK_STEP_SIZE, finding)
    copying = metrics["copying"]
    finding = (
        f"{copying['copies']:.0%} of samples are near copies of a training example, "
        f"as {copying['held_out_copies']:.0%} of held-out examples are."
    )
    if copying["novelty"] is None:
        finding = "Most examples occur twice in the data, so copying cannot be detected."
    extra = copying["copies"] - copying["held_out_copies"]
    novel = copying["novelty"] is None or extra <= max(MOST_EXTRA_COPIES, 4 * copying["standard_error"])
    yield Check("memorises", "Makes new samples", novel, finding)
    # With fewer, exact chains fail the checks that follow by chance.
    if (samples := metrics["setting"]["samples"]) < FEWEST_SAMPLES:
        finding = f"The checks below need {FEWEST_SAMPLES} held-out examples, and there are {samples}."
        yield Check("too_few_samples", "Can be judged", False, finding)


def _coverage(metrics: Metrics) -> Check:
    if modes := metrics["modes"]:
        finding = (
            f"Of {len(modes['shares'])} clusters in the data, those that get under a quarter of their share "
            f"of samples hold {modes['missed_share']:.0%} of it."
        )
        return Check("drops_modes", "Covers the data", modes["missed_share"] <= MOST_MISSED_SHARE, finding)
    classes = metrics["classes"]
    missing, variation = classes["missing"], classes["total_variation"]
    finding = f"{variation:.1%} of samples would have to change class to match the data."
    if missing:
        named = ", ".join(missing[:10]) + (" and more" if len(missing) > 10 else "")
        finding = f"Classes with under a quarter of their share: {named}. In all, {finding}"
    balanced = not missing and variation <= MOST_CLASS_VARIATION + classes["held_out_total_variation"]
    return Check("drops_classes" if missing else "unbalanced", "Covers the classes", balanced, finding)


def _fidelity(metrics: Metrics, grade: str | None) -> list[Check]:
    quality = metrics["quality"]
    finding = (
        f"At step {quality['step']} the Fréchet distance is {quality['distance']:.3g}, where held-out data "
        f"scores {quality['floor']:.3g}. The excess is {max(quality['excess'], 0):.1%} of the features' "
        f"variance, and the limit is {MOST_EXCESS:.0%}."
    )
    checks = [_coverage(metrics), Check("poor_samples", "Resembles the data", grade is not None, finding)]
    # Dropped classes raise the distance, and bad samples skew the classes. Precision tells cause from effect.
    realistic = quality["precision"] >= quality["held_out_precision"] / 2
    return checks if realistic else checks[::-1]


def _dynamics(metrics: Metrics) -> Iterator[Check]:
    *_, memory = autocorrelation = metrics["mixing"]["autocorrelation"]
    lag = len(autocorrelation) - 1
    finding = f"Autocorrelation is {autocorrelation[1]:z.2f} after one step and {memory:z.2f} after {lag}."
    mixes = memory <= SLOWEST_AUTOCORRELATION
    if moves := metrics["transitions"]:
        finding += f" The class transitions' second eigenvalue is {moves['second_eigenvalue']:.2f}."
        mixes &= moves["second_eigenvalue"] <= SLOWEST_EIGENVALUE
    yield Check("slow_mixing", "Mixes", mixes, finding)

    convergence, steps = metrics["convergence"], metrics["curve"]["step"]
    met = convergence["step"]
    outcome = f"become indistinguishable at step {met:,}" if met else f"still differ at step {steps[-1]:,}"
    yield Check("not_converged", "Converges", met is not None, f"Chains from noise and from data {outcome}.")
    if convergence["drift_ratio"] is not None:
        drifted = convergence["drift_step"]
        finding = (
            f"Out to step {steps[-1]:,} the distance reaches {convergence['drift_ratio']:.2f} times "
            f"that at step {metrics['quality']['step']}."
        )
        if drifted:
            finding += (
                f" It first rises too far between steps {steps[steps.index(drifted) - 1]:,} and {drifted:,}."
            )
        yield Check("drifts", "Stays", drifted is None, finding)


def _notes(metrics: Metrics) -> Iterator[str]:
    setting = metrics["setting"]
    if metrics["classes"] is None:
        yield "The data has no usable labels, so class balance and class transitions are left out."
    elif (accuracy := metrics["classes"]["classifier_accuracy"]) < 0.8:
        yield f"The classifier is only {accuracy:.0%} accurate, so the figures about classes are rough."
    if setting["features"] == "random convolutional":
        yield "Random features see layout and sharpness, not meaning. For photographs use --features dinov2."
    if setting["samples"] < 500:
        yield f"Each distance rests on only {setting['samples']} samples, so small faults can go unseen."


def verdict(metrics: Metrics) -> Metrics:
    """Causes are checked before their effects, so the first failure is the diagnosis."""
    grade = _grade(metrics["quality"], metrics["setting"]["feature_variance"])
    checks = [*_soundness(metrics), *_fidelity(metrics, grade), *_dynamics(metrics)]
    faults = [check.fault for check in checks if not check.passed]
    ignores_input = metrics["mixing"]["input_dependence"] < IGNORED_INPUT
    notes = list(_notes(metrics))
    if faults:
        diagnosis, headline = faults[0], _HEADLINES[faults[0]]
        if ignores_input:
            notes.insert(0, "The operator ignores its input.")
    elif ignores_input:
        diagnosis = "ignores_input"
        headline = f"The operator ignores its input, so this is an ordinary GAN. Its samples are {grade}."
    else:
        diagnosis, headline = "healthy", f"The chain converges and mixes. Its samples are {grade}."
    return {
        "passed": not faults,
        "outcome": "Inconclusive" if diagnosis == "too_few_samples" else "Failed" if faults else "Passed",
        "diagnosis": diagnosis,
        "headline": headline,
        "checks": [check._asdict() for check in checks],
        "notes": notes,
    }
