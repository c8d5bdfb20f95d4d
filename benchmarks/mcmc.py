"""Effective samples a second of the learned sampler, beside TFP's NUTS and HMC and BlackJAX's NUTS.

python benchmarks/mcmc.py --posteriors FOLDER --problems german,heart
"""

import argparse
import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mcmc_problems import Case, load_case

from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.exact.diagnostics import arviz, diagnose

GOAL = 1e6
_PILOT = 50


class Result(NamedTuple):
    chains: int
    set_up: float
    """Seconds of compiling, warm-up and training."""
    rate: float
    """The smallest bulk effective sample size, over the seconds of sampling."""
    spread_rate: float
    """The same for squared deviations from the mean, which anticorrelated draws do not help."""
    error: float
    r_hat: float

    @property
    def total(self) -> float:
        return self.set_up + GOAL / self.rate if self.rate else np.inf


def learned(case: Case) -> Callable[[int, int], np.ndarray]:
    from tfmcgan import LearnedSampler

    sampler = LearnedSampler(case.log_prob, case.dim)
    sampler.fit()
    return lambda draws, chains: sampler.sample(draws, chains).values


def measure(case: Case, make: Any, counts: Sequence[int], seconds: float, clock: Any) -> Result:
    def timed(function: Any, *arguments: Any) -> tuple[Any, float]:
        start = clock()
        return function(*arguments), clock() - start

    draw, adapting = timed(make, case)
    # The search for the fastest chain count is free. Only the winner's compilation is charged.
    trials = []
    for chains in counts:
        pilot = _PILOT * max(1, 10 // chains)
        first, second = (timed(draw, pilot, chains)[1] for _ in range(2))
        trials.append((second / pilot / chains, chains, max(0.0, first - second)))
        if trials[-1] != min(trials):
            break
    cost, chains, compiling = min(trials)
    # More than a few million values would only slow the diagnostics.
    draws = min(seconds / cost, 4e6 / case.dim) / chains
    values, sampling = timed(draw, max(400, int(draws)), chains)

    columns = diagnose(values)
    ess, r_hat = min(column.ess for column in columns), max(column.r_hat for column in columns)
    squares = np.moveaxis((values - values.mean((0, 1))) ** 2, -1, 0)
    spread_ess = min(arviz().ess(square, method="mean") for square in squares)
    error = case.worst_error(values)
    return Result(chains, adapting + compiling, ess / sampling, spread_ess / sampling, error, r_hat)


def overtakes(ours: Result, peer: Result) -> float:
    """The effective sample size from which on we finish first."""
    if ours.rate <= peer.rate:
        return np.inf
    return max(0.0, (ours.set_up - peer.set_up) * peer.rate / (1 - peer.rate / ours.rate))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posteriors", type=Path, help="a folder with NAME.csv and truth.json")
    parser.add_argument("--problems", default="german,heart", help="also ring, banana, funnel and sonar")
    parser.add_argument("--mass", default="dense", help="the peers' mass: dense, diagonal or both")
    parser.add_argument("--seconds", type=float, default=1.0, help="of sampling, for each sampler")
    parser.add_argument("--cpu_time", action="store_true", help="time the process, for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter

    start_tensorflow()
    from mcmc_peers import PEERS, check_same_density

    import tfmcgan.exact.sampler  # noqa: F401  (No sampler is charged for its imports.)
    from tfmcgan.exact.tempering import PARTICLES

    print("| problem | sampler | chains | ESS/s | ESS/s of squares | set-up, s | to 10⁶ ESS, s", end=" ")
    print("| worst error, SE | R-hat | our lead: sampling | in all | ahead from ESS |\n" + "|---" * 12 + "|")

    def show(case: Case, name: str, result: Result, comparison: str = " | | ") -> None:
        rates = f"{result.rate:,.0f} | {result.spread_rate:,.0f}"
        times = f"{result.set_up:.1f} | {result.total:,.1f}"
        row = [
            case.name,
            name,
            result.chains,
            rates,
            times,
            f"{result.error:.1f} | {result.r_hat:.3f}",
            comparison,
        ]
        print("|", " | ".join(map(str, row)), "|", flush=True)

    for case in [load_case(name, options.posteriors) for name in options.problems.split(",")]:
        check_same_density(case)
        ours = measure(case, learned, [PARTICLES], options.seconds, clock)
        show(case, "**learned**", ours)
        for mass in options.mass.split(","):
            for name, (make, counts) in PEERS.items():
                make = functools.partial(make, dense=mass == "dense")
                peer = measure(case, make, counts, options.seconds, clock)
                ahead = f"{overtakes(ours, peer):,.0f}".replace("inf", "never")
                lead = ours.rate / peer.rate if peer.rate else np.inf
                show(case, f"{name}, {mass}", peer, f"{lead:.1f}× | {peer.total / ours.total:.1f}× | {ahead}")


if __name__ == "__main__":
    main()
