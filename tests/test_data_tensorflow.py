"""Batches for training, and the sources that come from TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from tfmcgan.data import load_data
from tfmcgan.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 7, 3), np.uint8)
VECTORS = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32)
LABELS = np.array([2, 0, 1, 1, 0, 2])
slices = tf.data.Dataset.from_tensor_slices


def numbered(count):
    return load_data(np.arange(count)[:, None])


def numbers(batches):
    return np.array(list(batches.as_numpy_iterator()), int)[..., 0]


def test_each_epoch_shows_every_example_in_a_new_order():
    batches = numbered(301).batches(4, seed=1)
    assert (len(batches), batches.element_spec) == (76, tf.TensorSpec((4, 1), tf.float32))
    first, second = numbers(batches).ravel(), numbers(batches).ravel()
    assert sorted(first[:301]) == sorted(second[:301]) == list(range(301))
    assert (first == second).mean() < 0.05
    np.testing.assert_array_equal(numbers(numbered(301).batches(4, seed=1)).ravel(), first)


@pytest.mark.parametrize("count", [3, 50])
def test_a_stream_resumes_at_any_batch(count):
    data = numbered(count)
    unbroken = numbers(data.stream(8, seed=5).take(150))
    assert unbroken.shape == (150, 8)
    assert (np.sort(unbroken.reshape(-1, count)) == np.arange(count)).all()
    np.testing.assert_array_equal(numbers(data.stream(8, 5, first_batch=71).take(79)), unbroken[71:])
    assert (numbers(data.stream(8, seed=6).take(150)) != unbroken).mean() > 0.5
    far = numbers(data.stream(8, 5, first_batch=10**12).take(2))
    np.testing.assert_array_equal(numbers(data.stream(8, 5, first_batch=10**12 + 1).take(1)), far[1:])


def test_one_image_fills_a_batch_in_unit_range():
    (batch,) = load_data(IMAGES[:1]).batches(4)
    np.testing.assert_allclose(batch, np.repeat(IMAGES[:1] / 255, 4, 0), rtol=1e-6)


@pytest.mark.parametrize(
    ("build", "values", "has_labels"),
    [
        (lambda: slices(IMAGES), IMAGES, False),
        (lambda: slices((IMAGES / 127.5 - 1, LABELS)).batch(4), IMAGES, True),
        (lambda: slices({"image": IMAGES, "label": ["c", "a", "b", "b", "a", "c"]}), IMAGES, True),
        (lambda: slices((IMAGES, IMAGES)).batch(3, drop_remainder=True), IMAGES, False),
        (lambda: slices(IMAGES[..., 0]), IMAGES[..., :1], False),
        (lambda: slices(IMAGES[..., 0]).batch(4), IMAGES[..., :1], False),
        (lambda: slices((VECTORS, np.eye(3)[LABELS])), VECTORS, True),
        (lambda: slices(VECTORS).batch(4), VECTORS, False),
        (
            lambda: tf.data.Dataset.from_generator(lambda: VECTORS, output_signature=tf.TensorSpec(None)),
            VECTORS,
            False,
        ),
    ],
)
def test_a_dataset_gives_the_same_data_as_its_array(build, values, has_labels):
    data = load_data(build())
    np.testing.assert_array_equal(data.values, values)
    np.testing.assert_array_equal(data.labels, LABELS if has_labels else None)


def test_a_shuffled_dataset_keeps_labels_with_their_examples():
    data = load_data(slices((np.arange(50.0)[:, None], np.arange(50))).shuffle(50))
    np.testing.assert_array_equal(data.values[:, 0], data.labels)


def test_a_dataset_of_mixed_sizes_is_resized():
    images = [np.full((side, side + 3, 3), side / 51, np.float32) for side in (8, 10, 12)]
    spec = tf.TensorSpec((None, None, 3))
    data = load_data(tf.data.Dataset.from_generator(lambda: images, output_signature=spec))
    assert (data.shape, data.values[:, 0, 0, 0].tolist()) == ((10, 10, 3), [40, 50, 60])
    assert any("10x10 by default" in note for note in data.notes)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: slices(IMAGES).repeat(), "endless"),
        (lambda: slices(IMAGES).take(0), "empty"),
        (lambda: slices(VECTORS * np.nan), "NaN"),
        (lambda: slices(["a.png"]), "strings"),
        (lambda: slices({"a": IMAGES, "b": IMAGES}), "cannot tell"),
        (lambda: slices(VECTORS).batch(3, drop_remainder=True), "unbatch"),
    ],
)
def test_a_bad_dataset_is_refused_in_one_line(build, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        load_data(build())
    assert "\n" not in str(refusal.value)


def test_a_locally_built_tfds_set(tmp_path, refused):
    import tensorflow_datasets as tfds

    def split(images):
        return [(index, {"photo": image, "kind": LABELS[index]}) for index, image in enumerate(images)]

    features = {"photo": tfds.features.Image(), "kind": tfds.features.ClassLabel(names=["x", "b", "m"])}
    tfds.dataset_builders.store_as_tfds_dataset(
        name="own_photos",
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": split(IMAGES), "test": split([np.full((20, 20, 3), 9, np.uint8)])},
        data_dir=str(tmp_path),
        download_config=tfds.download.DownloadConfig(try_download_gcs=False),
        disable_shuffling=True,
    )
    data = load_data("tfds:own_photos", data_dir=tmp_path)
    np.testing.assert_array_equal(data.values, IMAGES)
    assert (data.labels.tolist(), data.class_names) == (LABELS.tolist(), ("x", "b", "m"))
    np.testing.assert_array_equal(data.test.values, np.full((1, 5, 7, 3), 9))
    assert load_data(**data.options).values.filename == data.values.filename
    assert "no data set 'own_fotos'" in refused("inspect", "--data", "tfds:own_fotos", "--data_dir", tmp_path)
