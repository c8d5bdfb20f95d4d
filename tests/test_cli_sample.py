"""`tfmcgan sample`, as a user runs it."""

import shlex
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import toy_kernels
from PIL import Image, ImageSequence

import tfmcgan
from tfmcgan.chain import Info
from tfmcgan.sampling import Chain

PICTURES = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)
TOP = np.arange(28)[:, None].repeat(28, 1) < 14


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, counter = tmp_path_factory.mktemp("models"), toy_kernels.counter()
    explodes = Chain(lambda x, _: (x * 1e10, Info()), counter.start, [2])
    chains = {"mlp": toy_kernels.network(), "counter": counter, "explodes": explodes}
    for name, chain in (chains | {"one_shot": toy_kernels.OneShot()}).items():
        tfmcgan.export(chain, folder / name)
    (folder / "dcgan").symlink_to("mlp")
    return folder


@pytest.fixture(autouse=True)
def files(models, command):
    for model in models.iterdir():
        Path(model.name).symlink_to(model)
    Path("my_digits").mkdir()
    for index, picture in enumerate(PICTURES):
        Image.fromarray(picture).save(f"my_digits/{index}.png")
    Image.fromarray(TOP).save("top.png")


@pytest.fixture
def sample(command):
    def run(flags, out="x.npy"):
        result = command("sample", *flags.split(), "--out", out)
        assert (result.returncode, result.stderr) == (0, "")
        return np.load(out) if out.endswith(".npy") else Image.open(out)

    return run


def test_the_file_holds_what_python_gives(sample):
    expected = tfmcgan.load("mlp").sample(1100, steps=2, seed=3)
    np.testing.assert_array_equal(sample("--model mlp --n 1100 --steps 2 --seed 3"), expected)


def test_a_picture_tiles_the_samples_row_by_row(sample):
    x, sheet = sample("--model mlp --n 5"), np.asarray(sample("--model mlp --n 5", "x.png"))
    assert sheet.shape == (58, 88)
    np.testing.assert_array_equal(sheet[30:, 30:58], np.rint(255 * x[4, ..., 0]))


def test_thinning_takes_each_chain_at_even_steps_after_burn_in(sample):
    steps, chains = sample("--model counter --n 8 --chains 3 --steps 10 --thin 4").T
    assert steps.tolist() == [10, 10, 10, 14, 14, 14, 18, 18]
    assert np.unique(chains - steps).size == 3
    np.testing.assert_array_equal((chains - steps)[3:], (chains - steps)[:-3])


def test_thinning_keeps_its_order_across_blocks_of_chains(sample):
    steps = sample("--model counter --n 25000 --chains 12000 --steps 0 --thin 2")[:, 0]
    np.testing.assert_array_equal(steps, np.arange(25_000) // 12_000 * 2)


@pytest.mark.parametrize(("flags", "method"), [("", "vary"), ("--steps 1", "run")])
def test_variations_or_chains_come_from_each_start_in_turn(sample, flags, method):
    x = sample(f"--model mlp --start my_digits --n 6 {flags}")
    expected = getattr(tfmcgan.load("mlp"), method)(np.tile(PICTURES, (2, 1, 1)))
    np.testing.assert_allclose(x, expected, atol=1e-6)


def test_starts_that_no_chain_needs_are_not_read(sample, tmp_path):
    (tmp_path / "my_digits/z.png").write_text("not a picture")
    x = sample("--model mlp --start my_digits --n 2 --steps 1")
    np.testing.assert_allclose(x, tfmcgan.load("mlp").run(PICTURES[:2]), atol=1e-6)


@pytest.mark.parametrize("mask", ["top.png", "bool", "uint8", "int64", "float32"])
def test_a_mask_keeps_the_known_pixels(sample, mask):
    if mask != "top.png":
        np.save("mask.npy", TOP.astype(mask))
    x = sample(f"--model mlp --start my_digits --n 6 --mask {mask if '.' in mask else 'mask.npy'}")[..., 0]
    np.testing.assert_allclose(x[:, :14], np.tile(PICTURES, (2, 1, 1))[:, :14] / 255, atol=1e-6)
    assert (x[:3, 14:] != x[3:, 14:]).mean() > 0.99


def test_filling_in_gives_what_python_gives_when_thinned_or_animated_too(sample):
    flags, chain = "--model mlp --start my_digits --mask top.png", tfmcgan.load("mlp")
    np.testing.assert_allclose(sample(f"{flags} --n 3"), chain.inpaint(PICTURES, TOP), atol=1e-6)
    expected = [chain.inpaint(PICTURES, TOP, steps) for steps in (2, 5)]
    thinned = sample(f"{flags} --n 6 --steps 2 --thin 3")
    np.testing.assert_allclose(thinned, np.concatenate(expected), atol=1e-6)
    gif = sample(f"{flags} --n 1 --steps 5 --thin 3", "x.gif")
    shown = [np.asarray(frame.convert("L"))[24:, :28] for frame in ImageSequence.Iterator(gif)]
    np.testing.assert_allclose(shown, 255 * np.array(expected)[:, 0, ..., 0], atol=0.51)


def test_an_animation_shows_the_chains_at_each_step(sample):
    gif = sample("--model mlp --n 1 --steps 6 --thin 2", "x.gif")
    shown = [np.asarray(frame.convert("L"))[24:, :28] for frame in ImageSequence.Iterator(gif)]
    states = np.concatenate(list(tfmcgan.load("mlp").trace(1, [0, 2, 4, 6]).values()))
    np.testing.assert_array_equal(shown, np.rint(255 * states[..., 0].clip(0, 1)))


def test_vectors_are_drawn_as_points(sample):
    assert sample("--model counter --steps 2", "x.gif").n_frames == 3
    red, _, blue = np.asarray(sample("--model one_shot", "x.png"), int).T
    assert (blue > red + 50).sum() > 100


def test_memory_is_flat_in_n_and_progress_is_shown(command):
    tracemalloc.start()
    result = command("sample", "--model", "mlp", "--n", 30_000, "--steps", 1, "--out", "x.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("x.npy").stat().st_size / 4
    assert "100%" in result.stdout
    Path("x.npy").unlink()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--start large.png", "is 30x40 (height x width), but the model needs 28x28"),
        ("--start my_digits --mask large.png", "large.png is 30x40"),
        ("--start my_digits --mask two.npy", "does not fit"),
        ("--start my_digits --mask white.png", "keeps everything"),
        ("--start nothing.png", "no such file"),
        ("--start top.png --out top.png", "would overwrite --start"),
        ("--mask top.png", "--mask needs --start"),
        ("--chains 3", "--chains goes with --thin"),
        ("--n 0", "--n=0"),
        ("--out x.jpg", "must end in"),
        ("--out absent/x.png", "cannot write"),
        ("--n 1000000000", "its disk has"),
        ("--n 1000000 --out x.png", "write a .npy"),
        ("--steps 5000 --out x.gif", "--thin"),
        ("--model one_shot --thin 2", "no chain"),
        ("--model explodes", "NaN or infinity by step 50"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(refused, flags, message):
    Image.new("L", (40, 30)).save("large.png")
    Image.new("L", (28, 28), 255).save("white.png")
    np.save("two.npy", [TOP, TOP])
    Path("x.npy").write_text("earlier")
    before = set(Path().iterdir())
    assert message in refused("sample", "--model", "mlp", "--out", "x.npy", *flags.split())
    assert (set(Path().iterdir()), Path("x.npy").read_text()) == (before, "earlier")


@pytest.mark.parametrize("flags", ["sample --help", "sample --model nett --out x.png", "export --model mlp"])
def test_help_and_bad_flags_do_not_wait_for_tensorflow(flags):
    command = [sys.executable, "-X", "importtime", "-m", "tfmcgan", *flags.split()]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "tfmcgan.locations" in imports
    assert "tensorflow" not in imports


def test_the_page_s_commands(command):
    lines = toy_kernels.code_blocks("sampling.md", "sh")[0].splitlines()
    for _, *arguments in (shlex.split(line, comments=True) for line in lines):
        assert command(*arguments).returncode == 0
        assert Path(arguments[-1]).stat().st_size > 1000
