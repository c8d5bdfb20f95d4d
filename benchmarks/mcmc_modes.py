"""Whether the default run gets the weights of separated modes right, beside BlackJAX's NUTS.

python benchmarks/mcmc_modes.py
"""

import argparse
import time

import numpy as np
from mcmc_problems import MULTIMODAL, Case, load_case

from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.exact.diagnostics import diagnose
from tfmcgan.exact.limits import CHAINS, DRAWS


def cells(case: Case, values: np.ndarray) -> str:
    in_mode = case.statistics(values)
    gap = np.abs(in_mode.mean((0, 1)) - case.truth).max()
    r_hat = max(column.r_hat for column in diagnose(values))
    weights = f"{gap:.4f} | {case.worst_error(values):.1f}"
    return f"{weights} | {in_mode.any(1).all(1).sum()} of {len(values)} | {r_hat:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", default=",".join(MULTIMODAL))
    parser.add_argument("--adversarial_weight", type=float, help="in place of the default")
    parser.add_argument("--cpu_time", action="store_true", help="time the process, for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    weight = {} if options.adversarial_weight is None else {"adversarial_weight": options.adversarial_weight}

    start_tensorflow()
    from mcmc_peers import blackjax_nuts, check_same_density

    from tfmcgan import LearnedSampler

    print("| problem | sampler | acceptance | worst error in a weight | in SE | chains that visit", end=" ")
    print("every mode | R-hat | seconds in all | our time over its |\n" + "|---" * 9 + "|")
    for case in [load_case(name, None) for name in options.problems.split(",")]:
        check_same_density(case)
        start = clock()
        sampler = LearnedSampler(case.name, **weight)
        sampler.fit()
        draws = sampler.sample()
        ours, judged = clock() - start, cells(case, draws.values)
        print(f"| {case.name} | **learned** | {draws.accepted.mean():.2f} | {judged} | {ours:.0f} | |")
        start = clock()
        values = blackjax_nuts(case, dense=False)(DRAWS, CHAINS)
        theirs, judged = clock() - start, cells(case, values)
        print(f"| {case.name} | BlackJAX NUTS | | {judged} | {theirs:.0f} | {ours / theirs:.1f}× |")


if __name__ == "__main__":
    main()
