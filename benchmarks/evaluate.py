"""Time and memory of the default evaluation: `python benchmarks/evaluate.py [MODEL ...]`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def row(model: str, label: str, scratch: Path) -> str:
    command = [sys.executable, "-m", "tfmcgan", "evaluate", "--model", model, "--out", str(scratch / "out")]
    started = time.perf_counter()
    # An empty cache makes the first row train the classifier.
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | {"XDG_CACHE_HOME": str(scratch)}
    ) as job:
        _, status, usage = os.wait4(job.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"evaluating {model} failed")
    metrics = json.loads((scratch / "out" / "metrics.json").read_text(encoding="utf-8"))
    quality = metrics["quality"]
    cells = [
        label,
        f"{seconds:.0f}",
        f"{usage.ru_maxrss / 2**20:.2f}",
        metrics["verdict"]["diagnosis"],
        f"{quality['distance']:.2f} ({quality['floor']:.2f})",
        f"{quality['excess']:.1%}",
        f"{metrics['convergence']['drift_ratio']:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    models = sys.argv[1:] or ["mlp", "conv", "dcgan"]
    print("| model | seconds | peak GB | diagnosis | distance (floor) | excess | drift ratio |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        print(row(models[0], f"`{models[0]}`, training the classifier", Path(scratch)), flush=True)
        for model in models:
            print(row(model, f"`{model}`", Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
