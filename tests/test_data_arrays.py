"""Arrays, array files and the packaged MNIST."""

import hashlib
import json
import os
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfmcgan.data import arrays, blocks, load_data, read_images
from tfmcgan.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 7, 3), np.uint8)
LABELS = np.array([3, 1, 1, 10, 3, 1])


@pytest.fixture(params=["in memory", "on disk"])
def either_size(request, monkeypatch):
    """Also send small arrays the way of those larger than memory, in several blocks."""
    if request.param == "on disk":
        monkeypatch.setattr(blocks, "IN_MEMORY_BYTES", 0)
        monkeypatch.setattr(arrays, "IN_MEMORY_BYTES", 0)
        monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", 250)


def test_mnist_equals_the_original_idx_files():
    def md5(values):
        header = struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape)
        return hashlib.md5(header + values.astype(np.uint8).tobytes()).hexdigest()

    data = load_data("mnist")
    assert [md5(values) for part in (data, data.test) for values in (part.values[..., 0], part.labels)] == [
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ]


@pytest.mark.parametrize(
    "stored",
    [
        IMAGES,
        IMAGES / 255,
        (IMAGES / 255).astype(np.float16),
        IMAGES / 127.5 - 1,
        IMAGES.astype(">f4"),
        IMAGES.astype(np.int64),
        IMAGES.astype(np.uint16) * 257,
        np.asfortranarray(IMAGES),
        IMAGES.transpose(0, 3, 1, 2).copy(),
        np.concatenate([IMAGES, np.full_like(IMAGES[..., :1], 255)], -1),
    ],
)
def test_every_way_to_store_images_gives_the_same_data(tmp_path, either_size, stored):
    np.save(tmp_path / "a.npy", stored)
    np.savez_compressed(tmp_path / "a.npz", stored)
    for source in stored, tmp_path / "a.npy", tmp_path / "a.npz", tmp_path / "a.npz":
        data = load_data(source)
        np.testing.assert_array_equal(data.values, IMAGES, strict=True)
        assert data.fingerprint == load_data(IMAGES).fingerprint


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_binary_images_are_black_and_white(tmp_path, either_size, dtype):
    lit = IMAGES[..., 0] > 127
    np.save(tmp_path / "a.npy", lit.astype(dtype))
    np.testing.assert_array_equal(load_data(tmp_path / "a.npy").take(range(6)), lit[..., None])


def test_a_changed_file_is_read_again(tmp_path, either_size):
    for count in 6, 5:
        np.savez(tmp_path / "a.npz", IMAGES[:count] / 255)
        np.testing.assert_array_equal(load_data(tmp_path / "a.npz").values, IMAGES[:count])


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(-20, 20), st.floats(-1e4, 1e4))
def test_vectors_keep_their_units_at_any_scale(exponent, offset):
    vectors = (np.random.default_rng(0).normal(size=(200, 3)) * [1, 0, 3] + offset) * 10.0**exponent
    data, exact = load_data(vectors), vectors.astype(np.float32).astype(np.float64)
    np.testing.assert_array_equal(data.take(range(200)), exact)
    np.testing.assert_allclose(data.mean, exact.mean(0), rtol=1e-6, atol=1e-44)
    np.testing.assert_allclose(data.sd[[0, 2]], exact.std(0)[[0, 2]], rtol=1e-6)
    assert data.sd[1] == 0


def test_image_statistics_are_in_the_units_of_take(either_size):
    data = load_data(IMAGES)
    np.testing.assert_allclose([data.mean, data.sd], [IMAGES.mean(0) / 255, IMAGES.std(0) / 255], rtol=1e-6)
    assert data.range == (IMAGES.min() / 255, IMAGES.max() / 255)


def test_the_fingerprint_sees_one_pixel_the_order_and_the_shape():
    touched = IMAGES.copy()
    touched[-1, -1, -1, -1] ^= 1
    versions = [IMAGES, touched, IMAGES[::-1], IMAGES.reshape(6, 7, 5, 3)]
    assert len({load_data(version).fingerprint for version in versions}) == 4


def test_options_reload_the_same_data_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", x_train=IMAGES, x_test=IMAGES)
    data = load_data("a.npz", image_size=np.int64(4))
    monkeypatch.chdir("/")
    assert data.shape == data.test.shape == (4, 4, 3)
    assert load_data(**json.loads(json.dumps(data.options))).fingerprint == data.fingerprint
    assert load_data(load_data(IMAGES), image_size=4).fingerprint == data.fingerprint
    assert load_data(IMAGES).options is None


@pytest.mark.parametrize(
    "members",
    [
        {"x": IMAGES, "y": LABELS},
        {"arr_0": IMAGES, "arr_1": LABELS},
        {"images": IMAGES, "masks": IMAGES[..., 0], "labels": LABELS[:, None].astype(float)},
        {"faces": IMAGES, "target": LABELS, "about": np.array({"a": 1})},
        {"X_train": IMAGES, "Y_train": LABELS, "X_test": IMAGES[:2], "Y_test": LABELS[:2]},
        {"val_images": IMAGES[:2], "val_labels": LABELS[:2], "train_images": IMAGES, "train_labels": LABELS},
    ],
)
def test_an_npz_is_understood_by_its_names(tmp_path, members):
    np.savez(tmp_path / "a.npz", **members)
    data = load_data(tmp_path / "a.npz")
    np.testing.assert_array_equal(data.values, IMAGES)
    assert (data.labels.tolist(), data.class_names) == ([1, 0, 0, 2, 1, 0], ("1", "3", "10"))
    assert (data.test and data.test.labels.tolist()) == ([1, 0] if len(members) == 4 else None)


def test_labels_may_be_words_or_one_hot_but_not_measurements():
    assert load_data((IMAGES, list("bábbáb"))).class_names == ("b", "á")
    assert load_data((IMAGES, [b"caf\xe9", b"caf\xe8"] * 3)).labels.tolist() == [1, 0] * 3
    assert load_data((IMAGES, np.eye(3)[[2, 0, 1, 1, 0, 2]])).labels.tolist() == [2, 0, 1, 1, 0, 2]
    measured = load_data((IMAGES, LABELS / 7))
    assert measured.labels is None and "ignored" in measured.notes[0]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.where(np.arange(6)[:, None, None, None] == 4, np.nan, IMAGES), "NaN, first in example 4"),
        (np.array([[1, 2], [3, -np.inf]]), "infinite value, first in example 1"),
        (np.zeros((0, 28, 28)), "empty"),
        (np.arange(5), "give vectors"),
        (np.zeros((2, 8, 8, 7)), "channels"),
        (np.zeros((32, 32, 3)), "one colour image"),
        (np.array([["a", "b"]]), "not real numbers"),
        (np.ones((2, 2), complex), "not real numbers"),
        ((IMAGES - 128.0) / 64, "scale them"),
        (IMAGES / 100, "scale them"),
        (IMAGES * 4.0, "scale them"),
        (np.array([[0, 1e300]]), "column 1 .* too large"),
        (np.array([[0, 1e9], [1, 1e9 + 1]]), "column 1 .* subtract its mean"),
    ],
)
def test_a_bad_array_is_refused_with_its_cause(tmp_path, either_size, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UserError, match=cause):
        load_data(tmp_path / "a.npy")


def test_bad_files_get_one_line_and_pickles_never_run(refused):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    np.save("object.npy", np.array([Trap()]))
    np.savez("object.npz", np.array([[Trap()]]))
    np.savez("two.npz", before=IMAGES, after=IMAGES)
    np.savez("none.npz")
    np.save("cut.npy", IMAGES)
    np.savez("cut.npz", IMAGES)
    for name in "cut.npy", "cut.npz":
        os.truncate(name, 300)
    causes = {"object.npy": "object array", "object.npz": "object array", "two.npz": "cannot tell"}
    for name, cause in {**causes, "none.npz": "empty", "cut.npy": "damaged", "cut.npz": "damaged"}.items():
        assert cause in refused("inspect", "--data", name)
    assert "unpickled" not in os.listdir()  # noqa: PTH208


@pytest.mark.parametrize("chosen", [3, [], [5, -1, 0] * 50, [[1], [2]], slice(1, None, 2), LABELS == 1])
def test_take_indexes_like_numpy(tmp_path, either_size, chosen):
    np.save(tmp_path / "a.npy", IMAGES)
    expected = IMAGES[chosen] / np.float32(255)
    np.testing.assert_array_equal(load_data(tmp_path / "a.npy").take(chosen), expected, strict=True)


def test_a_copy_on_write_map_keeps_its_edits(tmp_path, either_size):
    np.save(tmp_path / "a.npy", IMAGES)
    edited = np.load(tmp_path / "a.npy", mmap_mode="c")
    edited[-1] = 255
    data = load_data(edited)
    assert data.take([-1]).min() == data.take([-1]).min() == 1


@pytest.mark.parametrize(
    ("stored", "shape", "count"),
    [
        ((5, 7), (5, 7, 1), 1),
        ((5, 7), (5, 7, 3), 1),
        ((5, 7, 1), (5, 7, 1), 1),
        ((5, 7, 3), (5, 7, 1), 1),
        ((3, 3, 3), (3, 3, 3), 1),
        ((5, 5, 5), (5, 5, 1), 5),
        ((2, 5, 7, 1), (5, 7, 3), 2),
        ((4,), (4,), 1),
        ((3, 4), (4,), 3),
    ],
)
def test_read_images_tells_one_state_from_many_and_does_not_round(tmp_path, stored, shape, count):
    np.save(tmp_path / "a.npy", np.full(stored, 0.123))
    states = read_images(tmp_path / "a.npy", shape)
    assert (states.shape, states.dtype) == ((count, *shape), np.float32)
    np.testing.assert_allclose(states, 0.123, rtol=1e-6)


@pytest.mark.parametrize(
    ("stored", "shape"), [((7, 5), (5, 7, 1)), ((2, 6, 7, 3), (5, 7, 3)), ((3, 5), (4,))]
)
def test_read_images_refuses_another_size(tmp_path, stored, shape):
    np.savez(tmp_path / "a.npz", np.zeros(stored))
    with pytest.raises(UserError, match="the model needs"):
        read_images(tmp_path / "a.npz", shape)
