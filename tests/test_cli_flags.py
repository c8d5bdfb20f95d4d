"""Nonsense in any flag of any command gets one line, or is a value that the flag really takes."""

import importlib
import tempfile

import pytest
from absl import flags as absl_flags

from tfmcgan.cli import COMMANDS, run_flags, target_flags

NONSENSE = ["", " ", "-1", "nan", "1e999", "9" * 30, "a\nb", "~no-such-user/é", "x" * 5000]
SOUND = {
    "sample": ["--model=mlp", "--out=x.npy"],
    "export": ["--model=mlp", "--out=served"],
    "evaluate": ["--model=mlp", "--out=report"],
    "inspect": ["--data=tfds:name"],
    "vi": ["--target=banana"],
    "mcmc": ["--target=banana", "--out=x.npy"],
}
ANY_TEXT = {"run_dir", "out", "export", "data_dir"}
ALLOWED = {
    ("start", "-1"),
    *((flag, "9" * 30) for flag in ("start", "minutes", "iterations", "spread", "test_images")),
}


class PassedError(Exception):
    """The command got as far as its real work."""


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_checked(name, command, monkeypatch, tmp_path):
    def passed():
        raise PassedError

    module, flags = importlib.import_module(f"tfmcgan.cli.{name}"), absl_flags.FlagValues()
    module.define(flags)
    for user in (module, run_flags, target_flags):
        monkeypatch.setattr(user, "start_tensorflow", passed, raising=False)
    with pytest.raises(PassedError):
        command(name, *SOUND.get(name, []))
    unnoticed = []
    for flag in flags:
        for value in NONSENSE:
            monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
            try:
                result = command(name, *SOUND.get(name, []), f"--{flag}={value}")
            except PassedError:
                if flag not in ANY_TEXT and (flag, value) not in ALLOWED:
                    unnoticed.append((flag, value))
            else:
                assert result.returncode and len(result.stderr.splitlines()) == 1, (flag, value)
    assert unnoticed == []
