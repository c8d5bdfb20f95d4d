"""Frozen settings that check themselves, and describe themselves to the command line. No TensorFlow."""

import dataclasses
from typing import Any, Self

from tfmcgan.errors import UserError


def setting(default: Any, help: str, *allowed: Any) -> Any:
    """A field with its choices if it is a string, or with its lowest and highest value if it is a number."""
    if isinstance(default, str):
        help = f"{help}: {', '.join(allowed)}"
    return dataclasses.field(default=default, metadata={"help": help, "allowed": allowed})


def _check(field: dataclasses.Field, value: Any) -> None:
    allowed = field.metadata["allowed"]
    if field.type is str:
        wanted, sound = f"one of {', '.join(allowed)}", value in allowed
    elif field.type is bool:
        wanted, sound = "true or false", isinstance(value, bool)
    else:
        kind, types = ("whole number", (int,)) if field.type is int else ("number", (int, float))
        wanted = f"a {kind} from {allowed[0]:g} to {allowed[1]:g}"
        sound = isinstance(value, types) and allowed[0] <= value <= allowed[1]
    if not sound:
        raise UserError(f"{field.name} must be {wanted}, not {value!r}")


@dataclasses.dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        self.check(vars(self))

    @classmethod
    def check(cls, settings: dict[str, Any]) -> None:
        """Refuse an unknown name, or a value outside its range."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        for name, value in settings.items():
            if name not in fields:
                raise UserError(f"unknown setting {name!r}; choose from {', '.join(fields)}")
            _check(fields[name], value)

    def replace(self, **settings: Any) -> Self:
        """A copy with some settings changed."""
        self.check(settings)
        return dataclasses.replace(self, **settings)
