"""`tfmcgan train`: the run folder, and everything that can stop a run."""

import csv
import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tfmcgan import load, training
from tfmcgan.cli import main
from tfmcgan.runs import Run

ROOT = Path(__file__).parent.parent
TINY = ["--hidden=8", "--critic_hidden=8", "--critic_maps=4", "--code_size=3", "--noise_steps=2"]
ITERATIONS = 300
# The command, with a checkpoint after every iteration so that a kill is likely to land inside a write.
SAVING_ALWAYS = "from tfmcgan import cli, training; training._CHECKPOINT_SECONDS = 0; cli.main()"


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "images.npy"
    np.save(path, np.random.default_rng(0).integers(256, size=(100, 7, 9), dtype=np.uint8))
    return [f"--data={path}", f"--iterations={ITERATIONS}", "--seed=3", *TINY]


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "unbroken"
    main(["train", f"--run_dir={folder}", *flags])
    return folder


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


def last_checkpoint(folder):
    with np.load(Run.open(folder).checkpoints()[-1]) as arrays:
        return {name: arrays[name].tobytes() for name in arrays if name != "progress"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def after_iteration(monkeypatch, number, action):
    usual = training._Supervisor.on_train_batch_begin

    def hooked(self, batch, logs=None):
        if self.progress.iteration == number:
            action(self.model)
        usual(self, batch, logs)

    monkeypatch.setattr(training._Supervisor, "on_train_batch_begin", hooked)


def test_a_run_is_not_evaluated_on_changed_data_unasked(finished, tmp_path, refused):
    np.save(tmp_path / "changed.npy", np.zeros((100, 7, 9), np.uint8))
    with Run.resume(finished) as run:
        run.update(data={"source": str(tmp_path / "changed.npy")})
    assert "has changed since" in refused("evaluate", "--model", finished, "--out", "report")


def test_the_run_folder_holds_everything(unbroken):
    config = json.loads((unbroken / "config.json").read_text())
    assert (config["format"], config["seed"], config["model"]["config"]["hidden"]) == (1, 3, 8)
    *_, last = csv.DictReader((unbroken / "metrics.csv").read_text().splitlines())
    assert int(last["iteration"]) == ITERATIONS and float(last["val_loss"]) > 0
    assert list((unbroken / "tensorboard").rglob("*tfevents*"))
    assert np.ptp(Image.open(unbroken / "samples.png")) > 0
    samples = load(unbroken / "saved_model").sample(4, 2)
    assert samples.shape == (4, 7, 9, 1)
    np.testing.assert_allclose(samples, load(unbroken).sample(4, 2), atol=1e-5)


def test_a_killed_and_interrupted_run_ends_bit_for_bit(flags, unbroken, refused, command, monkeypatch):
    folder = Path("run")
    with subprocess.Popen([sys.executable, "-c", SAVING_ALWAYS, "train", "--run_dir=run", *flags]) as process:
        while not list(folder.glob("checkpoints/00000001*.npz")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        assert "another process" in refused("train", "--run_dir=run", "--resume")
        process.kill()
    after_iteration(monkeypatch, 233, lambda _: signal.raise_signal(signal.SIGTERM))
    assert "saved at iteration 234" in refused("train", "--run_dir=run", "--resume")
    assert command("train", "--run_dir=run", "--resume").returncode == 0
    assert last_checkpoint(folder) == last_checkpoint(unbroken)
    assert not list(folder.rglob(".partial*/[!.]*"))


def test_a_finished_run_is_left_alone_or_extended(finished, command, refused):
    before = contents(finished)
    assert command("train", "--run_dir", finished, "--resume").returncode == 0
    assert contents(finished) == before
    assert "are totals" in refused("train", "--run_dir", finished, "--resume", "--iterations", 20)
    assert contents(finished) == before
    done = command("train", "--run_dir", finished, "--resume", "--iterations", ITERATIONS + 20)
    assert f"{ITERATIONS + 20} iterations" in done.stdout
    assert (
        load(finished / "saved_model/2").sample(2, 1) != load(finished / "saved_model/1").sample(2, 1)
    ).any()


@pytest.mark.parametrize("fault", ["NaN", "No space left"])
def test_a_fault_leaves_the_last_good_checkpoint(finished, refused, monkeypatch, fault):
    def spoil(model):
        weight = model.critic.trainable_variables[0]
        weight.assign(weight * np.nan)

    def fill_disk(path, **_):
        path.write_bytes(b"half a checkpoint")
        raise OSError(errno.ENOSPC, "No space left on device")

    if fault == "NaN":
        after_iteration(monkeypatch, ITERATIONS + 2, spoil)
    else:
        monkeypatch.setattr(np, "savez", fill_disk)
    before = contents(finished / "checkpoints")
    assert fault in refused("train", "--run_dir", finished, "--resume", "--iterations", ITERATIONS + 5)
    assert contents(finished / "checkpoints") == before


def test_a_run_is_never_overwritten_or_changed(finished, flags, refused):
    before = contents(finished)
    np.save("other.npy", np.zeros((100, 7, 9), np.uint8))
    assert "already holds a run" in refused("train", "--run_dir", finished, *flags)
    assert "not empty" in refused("train", "--run_dir", finished / "checkpoints", *flags)
    assert "began with --hidden 8" in refused("train", "--run_dir", finished, "--resume", "--hidden", 9)
    assert "has changed" in refused("train", "--run_dir", finished, "--resume", "--data", "other.npy")
    assert contents(finished) == before


@pytest.mark.parametrize("name", ["config.json", f"checkpoints/{ITERATIONS:09}.npz"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_file_is_named(finished, refused, name, share):
    whole = (finished / name).read_bytes()
    (finished / name).write_bytes(whole[: int(share * len(whole))])
    assert name in refused("train", "--run_dir", finished, "--resume")


@pytest.mark.parametrize(
    "damage",
    [
        *({"data": data} for data in (None, {}, {"source": "mnist", "sise": 3})),
        *({"model": model} for model in ("x", {"config": 3})),
        {"model": {"shape": [2], "seed": 0, "config": {}, "critic": {"class_name": "Lambda"}}},
        {"command": []},
        {"minutes": "5"},
    ],
)
def test_a_config_of_the_wrong_types_is_named(finished, refused, damage):
    path = finished / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    assert "config.json is damaged" in refused("train", "--run_dir", finished, "--resume")


def test_a_start_that_failed_does_not_block_the_corrected_command(refused):
    for name in ("bad.npy", "worse.npy"):
        np.save(name, np.full((20, 3), np.nan))
        assert "NaN" in refused("train", "--data", name, "--run_dir", "run")


def test_a_run_with_only_its_export_left_is_not_replaced(finished, flags, refused):
    shutil.rmtree(finished / "checkpoints")
    assert "already holds a run" in refused("train", "--run_dir", finished, *flags)


def test_a_damaged_export_is_made_again(finished, command):
    (finished / "saved_model/1/saved_model.pb").write_bytes(b"")
    assert "saved_model/2" in command("train", "--run_dir", finished, "--resume").stdout


def test_a_run_from_more_devices_opens_on_one(finished):
    before, checkpoint = load(finished).sample(2, 1), Run.open(finished).checkpoints()[-1]
    arrays = dict(np.load(checkpoint))
    (pool,) = (name for name, array in arrays.items() if array.shape == (1024, 7, 9, 1))
    np.savez(checkpoint, **arrays | {pool: np.concatenate([arrays[pool]] * 2)})
    np.testing.assert_array_equal(load(finished).sample(2, 1), before)


def test_time_spent_suspended_is_not_training(finished, command, monkeypatch):
    def suspend_for_a_day(_):
        monkeypatch.setattr(time, "monotonic", lambda usual=time.monotonic: usual() + 86_400)
        signal.raise_signal(signal.SIGCONT)

    after_iteration(monkeypatch, ITERATIONS + 2, suspend_for_a_day)
    assert command("train", "--run_dir", finished, "--resume", "--iterations", ITERATIONS + 5).returncode == 0
    *_, last = csv.DictReader((finished / "metrics.csv").read_text().splitlines())
    assert float(last["seconds"]) < 86_400


def test_samples_never_replace_the_training_data(unbroken, flags, refused):
    assert "training data" in refused("sample", "--model", unbroken, "--out", flags[0].partition("=")[2])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--help", ""),
        ("--arch resnet", "one of mlp, conv"),
        ("--iterations -1", "iterations"),
        ("--minutes nan", "positive"),
        ("--minutes 1 --iterations 1", "not both"),
        ("--learning_rate inf", "learning_rate"),
        ("--arch mlp --shortcuts", "deep"),
        ("--data . --run_dir run", "inside the data"),
        ("--data ~nobody.npy", "no such file"),
        ("--data missing", "missing"),
        ("--run_dir missing --resume", "no run in missing"),
        ("--resume", "--run_dir"),
    ],
)
def test_flags_are_checked_before_tensorflow_loads(arguments, cause, tmp_path):
    script = [sys.executable, "-X", "importtime", ROOT / "scripts/train.py", *arguments.split()]
    result = subprocess.run(script, capture_output=True, text=True, cwd=tmp_path)
    assert "tfmcgan.config" in result.stderr and "tensorflow" not in result.stderr
    said = [line for line in result.stderr.splitlines() if not line.startswith("import time")]
    assert len(said) == bool(result.returncode) == bool(cause)
    assert cause in "".join(said)
    assert not list(tmp_path.iterdir())
