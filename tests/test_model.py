"""ChainGAN under `fit`."""

import csv
import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfmcgan import ChainGAN, load, load_data, noise
from tfmcgan.callbacks import Anneal, SampleGrid
from tfmcgan.config import ChainConfig
from tfmcgan.errors import UserError
from tfmcgan.gan.layers import batch_statistics

TINY = {
    "hidden": 8,
    "critic_hidden": 8,
    "critic_maps": 4,
    "maps": 2,
    "code_size": 3,
    "noise_steps": 2,
    "optimizer": "adam",
}
CENTRES = 1000 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]) + [5e4, -3e3]


@pytest.fixture(scope="module")
def mixture():
    rng = np.random.default_rng(0)
    points = CENTRES[rng.integers(4, size=4000)] + 80 * rng.normal(size=(4000, 2))
    return load_data(np.column_stack([points, np.full(4000, 7.0)]))


@pytest.fixture(scope="module")
def images():
    return load_data(np.random.default_rng(0).integers(256, size=(64, 8, 8, 1), dtype=np.uint8))


def compiled(data, jit_compile=False, **settings):
    model = ChainGAN.for_data(data, **(TINY | settings))
    model.compile(jit_compile=jit_compile)
    return model


def fit(model, data, epochs=1, **options):
    batch = tf.data.Dataset.from_tensors(data.take(slice(32))).repeat(2)
    return model.fit(batch, epochs=epochs, validation_data=batch, verbose=0, shuffle=False, **options).history


def values(variables):
    return np.concatenate([variable.numpy().ravel() for variable in variables])


def state(model):
    return values([*model.variables, *model.optimizer.variables])


def rates(model):
    return [float(optimizer.learning_rate) for optimizer in model.optimizer.optimizers]


def test_a_short_run_finds_every_mode_in_the_datas_units(mixture):
    model = ChainGAN.for_data(mixture, hidden=64, critic_hidden=64)
    model.compile()
    assert model.jit_compile
    held_out = mixture.take(slice(2000))
    before = model.evaluate(held_out, batch_size=2000, verbose=0)
    history = model.fit(
        mixture.stream(model.batch_size),
        steps_per_epoch=2500,
        validation_data=held_out,
        validation_batch_size=2000,
        callbacks=[Anneal()],
        shuffle=False,
        verbose=0,
    ).history
    assert set(history) == {"loss", "wasserstein", "penalty", "val_loss"}
    assert history["val_loss"][-1] < before / 10
    samples = model.operator.sample(2000, steps=100)
    distances = np.linalg.norm(samples[:, None, :2] - CENTRES, axis=2)
    assert np.mean(distances.min(1) < 300) > 0.85
    assert np.bincount(distances.argmin(1), minlength=4).min() > 0.15 * 2000
    assert (samples[:, 2] == 7).all()


def test_gradients_reach_every_step_of_each_kind_of_fake(images):
    class Probe(keras.layers.Layer):
        """Remembers each step's states."""

        def call(self, x):
            seen.append(x)
            return x

    seen = []
    encoder = keras.Sequential([Probe(), keras.layers.Flatten(), keras.layers.Dense(3)])
    model = ChainGAN.for_data(images, encoder=encoder, **(TINY | {"noise_steps": 4, "data_steps": 2}))
    real = tf.constant(images.take(slice(64)))
    seen.clear()
    with tf.GradientTape() as tape:
        tape.watch(real)
        loss = model._objective(real, model._fakes(real, noise.fold(0, 0))[0], noise.fold(0, 1)).critic_loss
    reached = [np.count_nonzero(np.abs(slope).sum((1, 2, 3))) for slope in tape.gradient(loss, seen)]
    # 8 rows take 1 to 4 steps from π⁰, and 16 from data and 40 from the pool take 1 or 2.
    assert reached == [8 + 56, 6 + 28, 4, 2]


def test_the_critic_sees_the_same_whatever_the_background(images):
    def wasserstein(offset):
        x = (np.round(images.take(slice(64)) * 100) + offset) / 255
        return float(ChainGAN.for_data(x, **TINY)._objective(*tf.split(x, 2), 0).wasserstein)

    assert wasserstein(150) == pytest.approx(wasserstein(0), rel=1e-3)


def test_the_limit_lowers_the_dependence_of_the_code_on_the_state(monkeypatch):
    images = load_data(load_data("mnist").values[:64, ::4, ::4])
    monkeypatch.setattr("tfmcgan.gan.model._DEPENDENCE_WEIGHT", 1e3)
    model = ChainGAN.for_data(images, dependence_limit=0.01, data_rows=64, pool_rows=0, **TINY)
    model.compile(keras.optimizers.Adam(0.01), run_eagerly=True)
    real = tf.constant(images.take(slice(64)))

    def memory():
        with batch_statistics():
            return model._fakes(real, noise.fold(0, 0))[1]

    before = memory()
    model.fit(images.stream(64), steps_per_epoch=15, verbose=0)
    assert memory() < 0.5 * before


def test_a_limit_that_is_not_reached_changes_nothing(images):
    def trained(limit):
        model = ChainGAN.for_data(images, dependence_limit=limit, **TINY)
        model.compile(run_eagerly=True)
        model.train_step(tf.constant(images.take(slice(64))))
        return state(model)

    np.testing.assert_allclose(trained(100.0), trained(0.0), atol=1e-7)


def test_the_logging_and_scheduling_callbacks_take_effect(images, tmp_path):
    model = compiled(images, jit_compile=True)
    callbacks = [
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(tmp_path / "events", write_graph=False),
        keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=1e9),
        keras.callbacks.EarlyStopping(patience=2, min_delta=1e9),
        SampleGrid(tmp_path / "grids", tmp_path / "events"),
    ]
    history = fit(model, images, epochs=9, callbacks=callbacks)
    assert rates(model) == pytest.approx([model.config.learning_rate / 4] * 2)
    logged = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert [float(row["loss"]) for row in logged] == history["loss"]
    assert len(set(history["loss"])) == len(list((tmp_path / "grids").glob("*.png"))) == 3
    events = [
        event
        for path in tmp_path.rglob("*tfevents*")
        for event in tf.compat.v1.train.summary_iterator(str(path))
    ]
    assert {"epoch_loss", "epoch_penalty", "chains"} <= {
        value.tag for event in events for value in event.summary.value
    }

    weights = values(model.trainable_variables)
    fit(model, images, callbacks=[keras.callbacks.LearningRateScheduler(lambda epoch, rate: 0.0)])
    np.testing.assert_array_equal(values(model.trainable_variables), weights)

    model.critic.trainable_variables[-1].assign(model.critic.trainable_variables[-1] * np.nan)
    assert len(fit(model, images, epochs=3, callbacks=[keras.callbacks.TerminateOnNaN()])["loss"]) == 1


def test_checkpoints_and_backups_resume_bit_for_bit(images, tmp_path):
    class Crash(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 1:
                raise RuntimeError

    def new():
        return compiled(images, optimizer="shampoo", augment=False, noise_steps=1, data_steps=1)

    unbroken = new()
    fit(unbroken, images, epochs=2, callbacks=[keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")])
    loaded = keras.saving.load_model(tmp_path / "1.keras")
    fit(loaded, images)
    np.testing.assert_array_equal(state(loaded), state(unbroken))

    with pytest.raises(RuntimeError):
        fit(
            new(),
            images,
            epochs=2,
            callbacks=[keras.callbacks.BackupAndRestore(tmp_path / "backup"), Crash()],
        )
    restored = new()
    assert (
        len(
            fit(restored, images, 2, callbacks=[keras.callbacks.BackupAndRestore(tmp_path / "backup")])[
                "loss"
            ]
        )
        == 1
    )
    np.testing.assert_array_equal(state(restored), state(unbroken))


def test_the_users_own_networks_train_and_save(mixture, tmp_path):
    def network(width, *layers):
        return keras.Sequential([keras.layers.Dense(8, "tanh"), *layers, keras.layers.Dense(width)])

    encoder, decoder, critic = network(2), network(3, keras.layers.BatchNormalization()), network(1)
    model = ChainGAN.for_data(mixture, encoder=encoder, decoder=decoder, critic=critic)
    model.compile("adam", keras.optimizers.SGD(0.01), jit_compile=False)
    before = [values(part.weights) for part in (encoder, decoder, critic)]
    # A plain array, whose last batch is short.
    model.fit(mixture.take(slice(50)), batch_size=32, verbose=0)
    assert all(
        (values(part.weights) != old).any()
        for part, old in zip((encoder, decoder, critic), before, strict=True)
    )
    assert rates(model) == pytest.approx([0.001, 0.01])
    model.save(tmp_path / "own.keras")
    loaded = keras.saving.load_model(tmp_path / "own.keras")
    np.testing.assert_array_equal(load(loaded).sample(5, 3), model.operator.sample(5, 3))
    np.testing.assert_allclose(model.operator.sample(1, 1), model.operator.sample(100, 1)[:1], rtol=1e-5)


def test_the_paper_recipe_updates_the_critic_more_often(images):
    assert ChainConfig.resolve(recipe="paper").critic_updates == 7
    model = compiled(images, recipe="paper", critic_updates=2, noise_steps=1, data_steps=1)
    fit(model, images)
    assert [int(each.iterations) for each in (model.optimizer, *model.optimizer.optimizers)] == [2, 2, 4]
    np.testing.assert_array_equal(values(model.operator.weights), values(model.learner.weights))


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_follows_float32(images, precision):
    def first_move(precision):
        model = ChainGAN.for_data(images, arch="conv", precision=precision, **TINY)
        model.compile(keras.optimizers.SGD(1.0), run_eagerly=True)
        before = values(model.trainable_variables)
        model.train_step(images.take(slice(64)))
        assert model.operator.decoder.layers[1].compute_dtype == "float32"
        return values(model.trainable_variables) - before

    exact, mixed = first_move("float32"), first_move(precision)
    assert 0 < np.linalg.norm(mixed - exact) < 0.2 * np.linalg.norm(exact)


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_the_penalty_is_in_float32_whatever_the_precision(images, precision):
    real, fake = tf.split(images.take(slice(64)), 2)
    exact, mixed = (
        ChainGAN.for_data(images, precision=each, **TINY)._objective(real, fake, 0)
        for each in ("float32", precision)
    )
    assert mixed.penalty == exact.penalty
    assert mixed.wasserstein != exact.wasserstein


def test_an_array_is_scaled_for_fit_as_for_the_model(images):
    def trained(x):
        model = ChainGAN.for_data(x, **TINY, augment=False)
        model.compile(run_eagerly=True)
        loss = model.fit(x, validation_data=(x, None), shuffle=False, verbose=0).history["val_loss"]
        assert model.optimizer.iterations.numpy() == math.ceil(len(x) / model.batch_size)
        return np.append(values(model.weights), [*loss, model.evaluate(x, verbose=0)])

    np.testing.assert_array_equal(trained(images.values / 127.5 - 1), trained(images.values))


def test_examples_of_another_shape_are_refused(images):
    with pytest.raises(UserError, match=r"shape \(8, 8, 1\), not \(4, 16, 1\)"):
        compiled(images).fit(np.zeros((4, 4, 16, 1), np.float32), verbose=0)


def test_augmentation_follows_the_size_of_the_data():
    assert ChainConfig.resolve(examples=500).augment
    assert not ChainConfig.resolve(examples=60_000).augment
    assert not ChainConfig.resolve((2,), examples=500).augment
