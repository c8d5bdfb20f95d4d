"""Folders and zips, saved as people really save them."""

import io
import os
import shutil
import struct
import subprocess
import sys
import time
import unicodedata
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from tfmcgan.data import cache, decoding, limits, load_data, read_images
from tfmcgan.errors import UserError

COLOUR = np.random.default_rng(0).integers(0, 256, (31, 45, 3), np.uint8)
GREY = COLOUR[..., 0].copy()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my pictures").mkdir()
    return tmp_path / "my pictures"


@pytest.fixture
def decodes(monkeypatch):
    """One item for each picture decoded."""
    calls, decode = [], decoding.decode
    monkeypatch.setattr(decoding, "decode", lambda file, size: calls.append(1) or decode(file, size))
    return calls


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def shade(level, size=(4, 6)):
    return np.full(size, level, np.uint8)


def shades(data):
    return data.values[:, 0, 0, 0].tolist()


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "é ü.BMP", "a.tif", "a.TIFF", "a.webp"])
def test_lossless_formats_give_the_saved_pixels(folder, name):
    save(folder / name, COLOUR, lossless=True)
    np.testing.assert_array_equal(load_data(folder).values, COLOUR[None])


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("16.png", GREY.astype("<u2") * 257),
        ("16.tif", GREY.astype("<u2") * 257),
        ("big-endian.tif", (GREY.astype("<u2") * 257).astype(">u2")),
        ("32.tif", GREY.astype(np.int32) * 257),
        ("16.pgm", GREY.astype("<u2") * 257),
        ("float.tif", GREY.astype(np.float32) / 255),
        *((f"{mode}.png", Image.fromarray(GREY).convert(mode)) for mode in ("P", "RGB", "RGBA", "LA")),
    ],
)
def test_every_way_to_store_grey_gives_the_same_data(folder, name, image):
    save(folder / name, image)
    np.testing.assert_array_equal(load_data(folder).values, GREY[None, ..., None])


def test_sixteen_bits_are_scaled_by_the_format_and_not_by_each_picture(folder):
    save(folder / "a.png", np.array([[0, 200, 2570]], np.uint16))
    save(folder / "b.png", np.array([[0, 200, 2570]], np.uint16), transparency=200)
    save(folder / "c.tif", np.array([[0, 200, 2570]], np.uint16), tiffinfo={262: 0})
    assert load_data(folder).values[:, 0, :, 0].tolist() == [[0, 1, 10], [0, 255, 10], [255, 254, 245]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_matches_pillows(folder, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(folder / f"a.{suffix}", COLOUR, exif=exif)
    with Image.open(folder / f"a.{suffix}") as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    data = load_data(folder)
    assert data.shape == ((45, 31, 3) if orientation > 4 else (31, 45, 3))
    np.testing.assert_array_equal(data.values[0], upright)
    assert not data.notes


def test_a_large_sideways_photograph_is_upright_after_shrinking(folder):
    stored = np.zeros((600, 800, 3), np.uint8)
    stored[:, :400, 0] = stored[:, 400:, 2] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    save(folder / "a.jpg", stored, exif=exif)
    data = load_data(folder)
    assert data.shape == (74, 55, 3)
    np.testing.assert_allclose(data.values[0, [30, 44], 5], [[255, 0, 0], [0, 0, 255]], atol=4)


def test_palette_cmyk_and_transparency_look_as_on_a_white_page(folder):
    palette = Image.new("P", (8, 8), 1)
    palette.putpalette([0, 0, 0, 10, 200, 30])
    save(folder / "0.png", palette)
    save(folder / "1.png", palette, transparency=1)
    save(folder / "2.png", Image.new("RGBA", (8, 8), (255, 0, 0, 102)))
    save(folder / "3.jpg", Image.new("CMYK", (8, 8), (255, 0, 0, 0)))
    save(folder / "4.tif", Image.new("CMYK", (8, 8), (0, 255, 0, 0)))
    save(folder / "5.png", Image.new("1", (8, 8), 1))
    save(folder / "6.png", Image.new("L", (8, 8), 77))
    expected = [[10, 200, 30], [255] * 3, [255, 153, 153], [0, 255, 255], [255, 0, 255], [255] * 3, [77] * 3]
    np.testing.assert_allclose(load_data(folder).values[:, 4, 4], expected, atol=1)


def test_a_colour_profile_is_applied_and_damaged_metadata_is_ignored(folder):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    image = Image.new("RGB", (4, 4), (200, 50, 10))
    save(folder / "0.png", image, icc_profile=red_is_blue)
    save(folder / "1.png", image, icc_profile=b"nonsense", exif=b"nonsense")
    np.testing.assert_allclose(load_data(folder).values[:, 0, 0], [[10, 50, 200], [200, 50, 10]], atol=1)


def test_one_colour_picture_after_many_grey_ones_keeps_its_colour(folder):
    for index in range(40):
        save(folder / f"{index:02}.png", GREY)
    save(folder / "z.png", COLOUR)
    np.testing.assert_array_equal(load_data(folder).values, [np.dstack([GREY] * 3)] * 40 + [COLOUR])


@pytest.mark.parametrize(
    ("sizes", "chosen", "resized"),
    [
        ([(31, 45), (31, 45), (500, 400)], (31, 45), 1),
        ([(20, 30), (40, 25), (50, 50)], (25, 25), 3),
        ([(200, 300), (400, 250), (64, 64)], (64, 64), 2),
        ([(256, 256), (256, 256)], (64, 64), 2),
    ],
)
def test_the_default_size_is_reported(folder, sizes, chosen, resized):
    for index, size in enumerate(sizes):
        save(folder / f"{index}.png", shade(index, size))
    data = load_data(folder)
    assert (data.shape[:2], shades(data)) == (chosen, list(range(len(sizes))))
    assert (
        f"{resized} of {len(sizes)} images were resized and cropped to {chosen[0]}x{chosen[1]}"
        in data.notes[0]
    )
    assert load_data(folder).notes == data.notes


def test_resizing_crops_the_middle_and_does_not_squeeze(folder):
    wide = shade(0, (40, 160))
    wide[:, 40:120] = 200
    save(folder / "a.png", wide)
    np.testing.assert_array_equal(load_data(folder, image_size=(8, 10)).values, shade(200, (1, 8, 10, 1)))


def test_a_zip_from_a_mac_equals_its_folder(folder, tmp_path):
    for level, name in enumerate(["bär/2.png", "bär/deep/1.png", "bör/1.png", "cat/1.png"]):
        save(folder / name, shade(level))
    for clutter in [
        ".DS_Store",
        "cat/Thumbs.db",
        "cat/._1.png",
        "__MACOSX/cat/1.png",
        "README.md",
        ".git/a.png",
    ]:
        (folder / clutter).parent.mkdir(parents=True, exist_ok=True)
        (folder / clutter).write_text("not a picture")

    class Unflagged(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return unicodedata.normalize("NFD", self.filename).encode(), self.flag_bits

    with zipfile.ZipFile(tmp_path / "a.ZIP", "w") as archive:
        for file in sorted(filter(os.path.isfile, folder.rglob("*")), reverse=True):
            archive.writestr(Unflagged(str(file.relative_to(tmp_path))), file.read_bytes())
    for data in load_data(folder), load_data(tmp_path / "a.ZIP"):
        assert (shades(data), data.labels.tolist()) == ([0, 1, 2, 3], [0, 0, 1, 2])
        assert (data.class_names, data.notes) == (("bär", "bör", "cat"), ())


def test_train_and_test_folders_are_splits_and_not_classes(folder):
    for level, name in enumerate(["test/dog/a.png", "train/cat/a.png", "train/dog/a.png", "val/cat/a.png"]):
        save(folder / name, shade(level))
    data = load_data(folder)
    assert (shades(data), data.class_names) == ([1, 2], ("cat", "dog"))
    assert (shades(data.test), data.test.labels.tolist()) == ([0], [1])


def test_a_stray_picture_does_not_bring_the_test_set_into_training(folder):
    for level, name in enumerate(["cover.png", "extra/a.png", "test/a.png", "train/a.png"]):
        save(folder / name, shade(level))
    data = load_data(folder)
    assert (shades(data), shades(data.test)) == ([3], [2])


def test_what_is_left_out_is_reported_and_link_loops_end(folder):
    save(folder / "a.png", shade(1))
    save(folder / "cats/b.png", shade(2))
    (folder / "cats/back").symlink_to(folder)
    (folder / "c.heic").touch()
    data = load_data(folder)
    assert (shades(data), data.labels) == ([1, 2], None)
    assert "c.heic" in data.notes[0] and "no labels" in data.notes[1]


def test_every_corrupt_picture_is_named_in_one_line(folder, refused):
    for name in "good.png", "cut.png", "cut.jpg":
        save(folder / name, COLOUR)
    for file in folder.glob("cut.*"):
        os.truncate(file, file.stat().st_size * 3 // 4)
    (folder / "empty.webp").touch()
    save(folder / "heights.tif", np.full((31, 45), 900, np.float32))
    line = refused("inspect", "--data", folder)
    assert all(name in line for name in ["cut.png", "cut.jpg", "empty.webp", "heights.tif"])
    assert "good.png" not in line


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(folder, side, decodes):
    png = io.BytesIO()
    Image.new("L", (1, 1)).save(png, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png.getvalue()[24:29]
    crc = struct.pack(">I", zlib.crc32(header))
    (folder / "huge.png").write_bytes(png.getvalue()[:12] + header + crc + png.getvalue()[33:])
    with pytest.raises(UserError, match=r"huge\.png has more than the limit of 120,000,000 pixels"):
        load_data(folder)
    assert not decodes


@pytest.mark.parametrize("limit", ["UNPACKED_BYTES", "PICTURE_BYTES", "PICTURE_FILES"])
def test_archive_limits_are_checked_before_decoding(folder, tmp_path, monkeypatch, decodes, limit):
    save(folder / "a.png", GREY)
    save(folder / "b.png", GREY)
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(UserError, match="limit"):
        load_data(shutil.make_archive(tmp_path / "a", "zip", folder))
    assert not decodes


def test_sources_without_pictures_get_one_line(folder, tmp_path, refused):
    assert "no PNG" in refused("inspect", "--data", folder)
    (tmp_path / "a.zip").write_text("half a download")
    assert "damaged" in refused("inspect", "--data", "a.zip")
    save(tmp_path / "a.png", GREY)
    assert "give a folder" in refused("inspect", "--data", "a.png")
    assert "no such file" in refused("inspect", "--data", "missing")
    assert "--image_size" in refused("inspect", "--image_size", "0")
    assert "limit" in refused("inspect", "--image_size", "5000")
    assert "--data_dir" in refused("inspect", "--data_dir", folder)


def test_decoding_happens_again_only_when_files_change(folder, tmp_path, decodes):
    save(folder / "a.bmp", shade(1))
    before = load_data(folder)
    assert (load_data(**before.options).fingerprint, len(decodes)) == (before.fingerprint, 1)

    status = (folder / "a.bmp").stat()
    while (folder / "a.bmp").stat().st_ctime_ns == status.st_ctime_ns:
        save(folder / "a.bmp", shade(2))
        os.utime(folder / "a.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    after = load_data(folder)
    assert (shades(before), shades(after)) == ([1], [2])
    assert after.fingerprint != before.fingerprint

    (stored,) = (tmp_path / "cache").rglob("values.npy")
    os.truncate(stored, 130)
    assert shades(load_data(folder)) == [2]


def test_two_loads_at_once_decode_once(folder, decodes):
    for index in range(50):
        save(folder / f"{index:02}.png", shade(index))
    with ThreadPoolExecutor(2) as pool:
        assert list(map(shades, pool.map(load_data, [folder, folder]))) == [list(range(50))] * 2
    assert len(decodes) == 50


def test_the_cache_drops_the_least_recently_used(tmp_path, monkeypatch):
    def use(key):
        return cache.cached(key, 0, lambda folder: np.save(folder / "a.npy", np.full(1000, key)))["a"]

    def held():
        return {int(np.load(file)[0]): file.parents[1] for file in tmp_path.rglob("a.npy")}

    def age(days):
        for slot in held().values():
            os.utime(slot, (time.time(), slot.stat().st_mtime - days * 24 * 3600))

    monkeypatch.setattr(cache, "MOST_BYTES", 20_000)
    for key in 1, 2, 1, 3:
        age(2)
        use(key)
    assert set(held()) == {1, 3}
    age(31)
    use(4)
    assert set(held()) == {4}


def test_an_unwritable_cache_is_named(folder, tmp_path, refused):
    save(folder / "a.png", GREY)
    (tmp_path / "cache").touch()
    assert "XDG_CACHE_HOME" in refused("inspect", "--data", folder)


def test_inspect_writes_what_training_sees_without_tensorflow(folder, tmp_path):
    for name, level in {"dog/a.png": 255, "cat/b.png": 102, "cat/a.png": 51}.items():
        save(folder / name, shade(level))
    script = "import sys, tfmcgan.cli; tfmcgan.cli.main(); assert 'tensorflow' not in sys.modules"
    arguments = ["inspect", "--data", folder, "--out", tmp_path / "a.npy", "--image_size", "2x3"]
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert all(text in printed for text in ["3 grey images", "(2, 3, 1)", "0.2 to 1", "cat (2), dog (1)"])
    written = np.load(tmp_path / "a.npy")
    assert (written.dtype, written.shape) == (np.float32, (3, 2, 3, 1))
    np.testing.assert_allclose(written[:, 0, 0, 0], [0.2, 0.4, 1])


def test_inspect_draws_a_sheet_but_never_into_the_data(folder, tmp_path, command, refused):
    save(folder / "a.png", COLOUR)
    assert command("inspect", "--data", folder, "--out", "sheet.png").returncode == 0
    with Image.open(tmp_path / "sheet.png") as sheet:
        np.testing.assert_array_equal(sheet, COLOUR)
    assert "elsewhere" in refused("inspect", "--data", folder, "--out", folder / "sheet.png")
    np.save("a.npy", np.eye(3))
    assert "overwrite" in refused("inspect", "--data", "a.npy", "--out", "a.npy")


def test_read_images_matches_the_models_channels_and_never_resizes(folder):
    save(folder / "a.png", Image.new("RGB", (6, 4), (255, 0, 0)))
    save(folder / "b.png", shade(51))
    np.testing.assert_allclose(read_images(folder, (4, 6, 1))[:, 0, 0, 0], [0.299, 0.2], rtol=1e-6)
    np.testing.assert_allclose(read_images(folder / "b.png", (4, 6, 3)), np.full((1, 4, 6, 3), 0.2))
    with pytest.raises(UserError, match=r"a\.png is 4x6 .* needs 6x4"):
        read_images(folder, (6, 4, 1))
