"""One flag for each field of a `Settings` class."""

import dataclasses
from typing import Any

from absl import flags as absl_flags

from tfmcgan.settings import Settings

_DEFINERS: dict[Any, Any] = {
    str: absl_flags.DEFINE_string,
    bool: absl_flags.DEFINE_boolean,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
}


def define(flags: absl_flags.FlagValues, settings: type[Settings]) -> None:
    for field in dataclasses.fields(settings):
        _DEFINERS[field.type](field.name, field.default, field.metadata["help"], flag_values=flags)


def given(flags: absl_flags.FlagValues, settings: type[Settings]) -> dict[str, Any]:
    """The settings that the user typed, checked."""
    names = [field.name for field in dataclasses.fields(settings)]
    typed = {name: flags[name].value for name in names if flags[name].present}
    settings.check(typed)
    return typed
