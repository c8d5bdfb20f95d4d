"""Several devices, and several workers. Each case needs a TensorFlow process of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

ITERATIONS = 60
FLAGS = {
    "train": "--data=../points.npy --optimizer=adam --hidden=8 --noise_steps=1 --data_steps=1",
    "vae": "--data=../images.npy --hidden=8 --leapfrog_steps=0",
}
# Workers listen on every interface, so they run where there is only a loopback.
PRIVATE_NETWORK = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def two_devices():
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    from tfmcgan import ChainGAN, load_data

    data, strategy = load_data("points.npy"), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        model = ChainGAN.for_data(data, hidden=8, critic_hidden=8, noise_steps=1, data_steps=1)
        model.compile()
    before = model.operator.sample(4, 1)
    model.fit(data.stream(2 * model.batch_size), steps_per_epoch=25, shuffle=False, verbose=0)
    assert (model.operator.sample(4, 1) != before).all()
    assert model.optimizer.iterations.numpy() == 25
    for variable in [*model.variables, *model.optimizer.variables]:
        first, second = strategy.experimental_local_results(variable.value)
        np.testing.assert_array_equal(first, second, variable.path)
    first, second = strategy.experimental_local_results(strategy.run(lambda: model._seed(0)))
    assert first != second


def worker(*arguments):
    """The command, which also leaves this worker's last weights in its own folder."""
    from tfmcgan import cli, runs, training

    def save(run, model, progress, usual=runs.Run.save):
        np.save(f"../weights{os.environ['WORKER']}", np.concatenate([np.ravel(v) for v in model.variables]))
        usual(run, model, progress)

    training._CHECKPOINT_SECONDS, runs.Run.save = 0, save
    cli.main(arguments)


def two_workers(name):
    def start(*flags):
        def environment(index):
            cluster = {"worker": ["localhost:2222", "localhost:2223"]}
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            return os.environ | {"TF_CONFIG": config, "WORKER": str(index)}

        command = [sys.executable, __file__, "worker", name, f"--run_dir={Path('run').resolve()}", *flags]
        return [subprocess.Popen(command, env=environment(index), cwd=f"home{index}") for index in (0, 1)]

    for index in (0, 1):
        Path(f"home{index}").mkdir()
    workers = start(*FLAGS[name].split(), f"--iterations={ITERATIONS}")
    while not list(Path("run").glob("checkpoints/00000001*.npz")):
        assert all(process.poll() is None for process in workers)
        time.sleep(0.005)
    for process in workers:
        process.kill()
        process.wait()
    assert not Path("run/saved_model").exists()
    assert [process.wait() for process in start("--resume")] == [0, 0]


def run(case, folder, prefix=()):
    np.save(folder / "points.npy", np.random.default_rng(0).normal(size=(500, 2)))
    np.save(folder / "images.npy", np.random.default_rng(0).random((500, 4, 4)))
    return subprocess.run(
        [*prefix, sys.executable, __file__, *case.split()], cwd=folder, text=True, stdout=subprocess.PIPE
    )


def test_two_devices_keep_the_same_weights_and_draw_different_noise(tmp_path):
    assert run("two_devices", tmp_path).returncode == 0


@pytest.mark.parametrize("name", FLAGS)
def test_two_workers_agree_and_resume_after_a_kill(tmp_path, name):
    if subprocess.run(["env", *PRIVATE_NETWORK, "true"]).returncode:
        pytest.skip("needs unshare -n and ip")
    result = run(f"two_workers {name}", tmp_path, PRIVATE_NETWORK)
    assert result.returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "weights0.npy"), np.load(tmp_path / "weights1.npy"))
    # Only the chief speaks and writes.
    assert result.stdout.count(f"{ITERATIONS} iterations in") == 1
    assert [path.name for path in (tmp_path / "run/saved_model").iterdir()] == ["1"]
    assert not list((tmp_path / "home1").iterdir())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
