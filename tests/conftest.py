import os
import subprocess
import sys

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Run `tfmcgan ARGUMENTS` in an empty folder, in this process to save TensorFlow's start-up."""
    from tfmcgan.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run


@pytest.fixture
def refused(command):
    """Run a command that must fail with exactly one line, and return that line."""

    def run(*arguments):
        result = command(*arguments)
        print(result.stderr, file=sys.stderr)
        assert result.returncode != 0
        (line,) = result.stderr.strip().splitlines()
        return line

    return run
