"""Remake the figures and tables of docs/results.md: `python benchmarks/reproduce.py`.

Every run keeps a folder in --runs, so the command can be stopped and started again. Several copies can
work at once, each on a core of its own, and the last to finish writes the page.
"""

import argparse
import json
import re
from pathlib import Path

from tfmcgan.cli.startup import start_tensorflow

start_tensorflow()

import keras  # noqa: E402
import numpy as np  # noqa: E402

from tfmcgan import figures, load, load_data, pictures, training  # noqa: E402
from tfmcgan.callbacks import draw_chains  # noqa: E402
from tfmcgan.config import ChainConfig  # noqa: E402
from tfmcgan.errors import UserError  # noqa: E402
from tfmcgan.evaluation import summary  # noqa: E402
from tfmcgan.files import atomic  # noqa: E402
from tfmcgan.runs import Run, RunConfig  # noqa: E402

DOCS = Path(__file__).parent.parent / "docs"
SHIPPED = ("mlp", "conv", "dcgan")
USUAL = ChainConfig()
FAKES = USUAL.noise_rows + USUAL.data_rows + USUAL.pool_rows
# Without the pool, only longer rollouts show the critic what a chain becomes.
NO_POOL = {"pool_rows": 0, "noise_steps": 4, "data_steps": 2}
# For each table, its rows: a label, the settings that differ from the defaults, and the number of seeds.
STUDIES = {
    "one-shot": [
        ("`mlp` chain", {}, 3),
        ("`mlp` one-shot", {"one_shot": True}, 1),
        ("`dcgan` chain", {"arch": "dcgan"}, 2),
        ("`dcgan` one-shot", {"arch": "dcgan", "one_shot": True}, 1),
    ],
    "fakes": [
        ("from π⁰, from data and continued", {}, 3),
        (
            "from π⁰ and from data (Equation 3)",
            {"noise_rows": FAKES // 2, "data_rows": FAKES // 2, **NO_POOL},
            1,
        ),
        ("from π⁰ alone", {"noise_rows": FAKES, "data_rows": 0, **NO_POOL}, 1),
    ],
    "settings": [
        (f"noise sd {USUAL.noise_sd:g}, t̄ = {USUAL.noise_steps}, t̂ = {USUAL.data_steps}", {}, 3),
        *((f"noise sd {sd:g}", {"noise_sd": sd}, 1) for sd in (0.4, 4.0)),
        *((f"t̄ = {steps}", {"noise_steps": steps}, 1) for steps in (1, 8)),
        ("t̂ = 4", {"data_steps": 4}, 1),
        ("no dependence limit", {"dependence_limit": 0.0}, 1),
        ("an encoder as wide as the decoder", {"encoder_width": 1.0}, 1),
    ],
}
FULL_LENGTH = {"one-shot"}


def measured(root, minutes, settings, seed, data):
    """One run's figures, or None while another process is at work on it."""
    length = f"{minutes:g}min" if minutes else "full"
    name = "-".join([length, *(f"{key}={value}" for key, value in settings.items()), f"seed={seed}"])
    folder, config = root / name, RunConfig("train", data.options, settings, seed, minutes=minutes)
    result = folder / "summary.json"
    if not result.exists():
        try:
            with Run.resume(folder) if folder.exists() else Run.create(folder, config) as run:
                print(name, flush=True)
                model, progress, _ = training.train(run, data)
                found = summary(model, data, steps=[2 if settings.get("one_shot") else 20], chains=10_000)
                with atomic(result) as draft:
                    draft.write_text(json.dumps(found | {"iterations": progress.iteration}))
        except UserError as error:
            print(error)
            return None
        keras.backend.clear_session()
    return json.loads(result.read_text())


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def study_row(label, runs):
    def cell(values, digits):
        spread = f" ({min(values):.{digits}f}–{max(values):.{digits}f})" if values[1:] else ""
        return f"{np.mean(values):.{digits}f}{spread}"

    return [
        label,
        f"{np.mean([run['iterations'] for run in runs]):,.0f}",
        cell([run["distance"][-1] for run in runs], 2),
        cell([run["class_total_variation"] for run in runs], 3),
        cell([run["second_eigenvalue"] for run in runs], 2),
    ]


def shipped_tables(data):
    """The paper's Figures 1–4 for the shipped models, and their numbers."""
    found = {name: summary(name, data) for name in SHIPPED}
    for name in SHIPPED:
        draw_chains(load(name)).save(DOCS / f"chains-{name}.png", optimize=True)
    film = np.stack(list(load("dcgan").trace(6, range(24), seed=0).values()), 1)
    pictures.grid(film.reshape(-1, *data.shape), columns=24).save(DOCS / "chain.png", optimize=True)
    figures.transition_matrix(found["mlp"]["matrix"], data.class_names).savefig(
        DOCS / "transitions.png", dpi=100
    )
    distances = [[f"`{name}`", *(f"{value:.2f}" for value in found[name]["distance"])] for name in SHIPPED]
    classes = [
        [
            f"`{name}`",
            f"{min(one['stationary']):.3f}–{max(one['stationary']):.3f}",
            f"{min(one['class_shares']):.3f}–{max(one['class_shares']):.3f}",
            f"{one['second_eigenvalue']:.2f}",
            f"{one['detailed_balance_gap']:.3f}",
        ]
        for name, one in found.items()
    ]
    distances.append(["held-out digits", *[f"{found['mlp']['floor']:.2f}"] * len(pictures.SHOWN_STEPS)])
    return {
        "steps": table(["model", *(f"t = {t}" for t in pictures.SHOWN_STEPS)], distances),
        "classes": table(
            ["model", "stationary vector", "shares at t = 50", "λ₂", "imbalance of moves"], classes
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/reproduction"))
    parser.add_argument("--minutes", type=float, default=1, help="of training for each short run")
    given, data, tables = parser.parse_args(), load_data("mnist"), {}
    # The second pass collects the runs that other copies had in hand during the first.
    for name, rows in [*STUDIES.items()] * 2:
        minutes = None if name in FULL_LENGTH else given.minutes
        runs = {
            label: [measured(given.runs, minutes, settings, seed, data) for seed in range(seeds)]
            for label, settings, seeds in rows
        }
        if all(all(group) for group in runs.values()):
            header = ["", "iterations", "distance", "class error", "λ₂"]
            tables[name] = table(header, [study_row(*row) for row in runs.items()])
    if len(tables) < len(STUDIES):
        raise SystemExit("some runs are unfinished, so the page is unchanged")
    page = (DOCS / "results.md").read_text(encoding="utf-8")
    for name, text in (tables | shipped_tables(data)).items():
        page = re.sub(f"(<!-- {name} -->\n).*?(<!-- end -->)", f"\\1\n{text}\n\n\\2", page, flags=re.DOTALL)
    with atomic(DOCS / "results.md") as draft:
        draft.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
