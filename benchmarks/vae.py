"""Train autoencoders on MNIST for equal iterations, and print their test figures beside the paper's.

python benchmarks/vae.py --iterations 10000 --leapfrog_steps 0 1 4 8
"""

import argparse
import time

import tfmcgan
from tfmcgan.cli.startup import start_tensorflow

# −bound and −log p(x) in Salimans, Kingma and Welling (2015), by arch, hidden, encoder and leapfrog steps.
PAPER = {
    ("dense", 300, True): {0: (94.18, 88.95), 1: (91.70, 88.08), 4: (89.82, 86.40), 8: (88.30, 85.51)},
    ("dense", 300, False): {5: (90.86, 87.16), 10: (87.60, 85.56)},
    ("conv", 300, True): {0: (86.66, 83.20), 1: (85.40, 82.98), 4: (84.94, 82.78), 16: (84.11, 82.22)},
    ("conv", 800, True): {16: (83.49, 81.94)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=10_000)
    parser.add_argument("--leapfrog_steps", type=int, nargs="+", default=[0, 1, 4, 8])
    parser.add_argument("--arch", default="dense")
    parser.add_argument("--hidden", type=int, default=300)
    parser.add_argument("--inference_network", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--samples", type=int, default=100, help="importance samples for each image")
    parser.add_argument("--images", type=int, default=10_000, help="test images, evenly spaced")
    options = parser.parse_args()
    start_tensorflow()
    from tfmcgan.callbacks import Anneal

    data = tfmcgan.load_data("mnist")
    family = {name: getattr(options, name) for name in ("arch", "hidden", "inference_network")}
    print("| leapfrog steps | −bound | −log p(x) | the paper's | training, CPU minutes | wall minutes |")
    print("|---|---|---|---|---|---|")
    for steps in options.leapfrog_steps:
        model = tfmcgan.HamiltonianVAE.for_data(data, leapfrog_steps=steps, **family)
        model.compile()
        cpu, wall = time.process_time(), time.perf_counter()
        batches = data.stream(model.batch_size)
        model.fit(batches, steps_per_epoch=options.iterations, callbacks=[Anneal()], shuffle=False, verbose=0)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        report = model.test_report(data.test, options.samples, options.images)
        ours = (
            f"{report.negative_bound:.2f} ± {report.negative_bound_se:.2f}",
            f"{report.negative_log_likelihood:.2f} ± {report.negative_log_likelihood_se:.2f}",
        )
        paper = " / ".join(f"{value:.2f}" for value in PAPER.get(tuple(family.values()), {}).get(steps, ()))
        print(f"| {steps} | {' | '.join(ours)} | {paper} | {cpu / 60:.1f} | {wall / 60:.1f} |", flush=True)


if __name__ == "__main__":
    main()
