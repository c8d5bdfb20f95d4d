"""The `tfmcgan` command. Each subcommand is a module with `define(flags)` and `run(flags)`.

A subcommand checks its flags first, and only then calls `start_tensorflow` and imports what needs it.
"""

import importlib
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from absl import flags as absl_flags

from tfmcgan.errors import UserError, first_line, tensorflow_cause

COMMANDS = {
    "train": "train an adversarial Markov chain",
    "sample": "draw samples, variations or inpaintings from a model",
    "export": "write a model for TF Serving",
    "evaluate": "report whether a chain converges and mixes",
    "inspect": "show what training would see in a data source",
    "vi": "fit a Markov chain variational posterior to a density",
    "vae": "train a Hamiltonian variational autoencoder",
    "mcmc": "draw from a density with an exact learned sampler",
}
_HELP = {"-h", "-help", "--help", "--helpfull"}


def _dispatch(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] in {*_HELP, "help"}:
        print("usage: tfmcgan COMMAND [--help] [flags]\n")
        print("\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items()))
        return
    name = arguments[0]
    if name not in COMMANDS:
        raise UserError(f"unknown command {name!r}; choose from {', '.join(COMMANDS)}")
    command = importlib.import_module(f"{__name__}.{name}")
    flags = absl_flags.FlagValues()
    command.define(flags)
    if _HELP & set(arguments):
        print(f"usage: tfmcgan {name} [flags]\n\n{command.__doc__}\n")
        for flag in (flags[flag_name] for flag_name in flags):
            default = "" if flag.default in (None, False) else f" (default: {flag.default})"
            print(absl_flags.text_wrap(f"--{flag.name}: {flag.help}{default}", 100, "      ", "  "))
        return
    _, *stray = flags(arguments)
    if stray:
        raise UserError(f"unexpected argument {stray[0]!r}; flags are written --name VALUE")
    command.run(flags)


def _fail(message: str, status: int) -> NoReturn:
    print(f"tfmcgan: {message}", file=sys.stderr)
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a subcommand, and turn what the user can put right into one line."""
    # Unwinding removes half-written files and releases locks.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _dispatch(sys.argv[1:] if arguments is None else arguments)
    except absl_flags.Error as error:
        _fail(first_line(error), 2)
    except (UserError, OSError) as error:
        _fail(first_line(error), 1)
    except MemoryError as error:
        _fail(f"out of memory: {first_line(error)}", 1)
    except KeyboardInterrupt as error:
        _fail(str(error) or "interrupted", 130)
    except Exception as error:
        # Such as a model too large for the memory, or an assertion in a user's density.
        if "tensorflow" in sys.modules and isinstance(error, sys.modules["tensorflow"].errors.OpError):
            _fail(f"TensorFlow stopped: {tensorflow_cause(error)}", 1)
        raise
