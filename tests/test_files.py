"""Atomic writes: a kill, a neighbour at work, and a full disk."""

import resource
import subprocess
import sys

import numpy as np
import pytest

from tfmcgan.errors import UserError
from tfmcgan.files import atomic

KILLED_WRITER = """
import os
from tfmcgan.files import atomic
with atomic("lost.npy") as draft:
    draft.write_text("half")
    os._exit(9)
"""


def test_the_next_write_removes_a_dead_draft_and_spares_a_live_one(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER], cwd=tmp_path)
    assert list(tmp_path.rglob("lost.npy"))
    with atomic(tmp_path / "slow") as slow:
        slow.write_text("slow")
        with atomic(tmp_path / "quick") as quick:
            quick.write_text("quick")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["quick", "slow"]


@pytest.mark.parametrize("write", [lambda path: path.write_bytes(bytes(10**6)), np.ones(10**5).tofile])
def test_a_write_without_room_names_its_file_and_keeps_the_old_one(tmp_path, write):
    (tmp_path / "kept").write_text("old")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, usual[1]))
    try:
        with pytest.raises(UserError, match=r"cannot write .*kept"), atomic(tmp_path / "kept") as draft:
            write(draft)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
