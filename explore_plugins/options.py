"""A plugin's options are its constructor's typed keyword arguments. This module reads and checks them."""

import inspect
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

# Upper bounds turn an absurd size into an error before it can exhaust memory or time.
Count = Annotated[int, Field(gt=0, le=100_000_000)]
SmallCount = Annotated[int, Field(gt=0, le=1_000)]
Positive = Annotated[float, Field(gt=0, le=1e6)]
NonNegative = Annotated[float, Field(ge=0, le=1e6)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0)]
Widths = Annotated[
    tuple[Annotated[int, Field(gt=0, le=8_192)], ...],
    Field(max_length=32, description="widths of the hidden layers"),
]

Dim = Annotated[int, Field(gt=0, le=8_192, description="features")]

REQUIRED = inspect.Parameter.empty
_CONFIG = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Option:
    annotation: Any
    default: Any

    @property
    def description(self) -> str:
        return _description(self.annotation)


@cache
def _description(annotation: Any) -> str:
    return FieldInfo.from_annotation(annotation).description or ""


def about(description: str) -> Any:
    """An option's description, for use inside ``Annotated``."""
    return Field(description=description)


def options_of(cls: Any) -> dict[str, Option]:
    """The options of a plugin class, by name. A constructor with ``**keywords`` takes its parent's too,
    apart from those that the class names in ``fixed_options``.
    """
    if cls.__init__ is object.__init__:
        return {}
    hints = get_type_hints(cls.__init__, include_extras=True)
    skipped = 2 if hasattr(cls, "forward") else 1  # self, and the context of a torch module
    options: dict[str, Option] = {}
    for p in list(inspect.signature(cls.__init__).parameters.values())[skipped:]:
        if p.kind is p.VAR_KEYWORD:
            parent = next(base for base in cls.__mro__ if base.__init__ is not cls.__init__)
            fixed = getattr(cls, "fixed_options", ())
            options |= {key: value for key, value in options_of(parent).items() if key not in (*options, *fixed)}
        elif p.kind is not p.VAR_POSITIONAL:
            options[p.name] = Option(hints.get(p.name, Any), p.default)
    return options


def take_options(label: str, declared: dict[str, Option], given: dict[str, Any]) -> dict[str, Any]:
    """A checked value or the default for every declared option. Those used are removed from ``given``."""
    values = {}
    for key, option in declared.items():
        if key in given:
            values[key] = checked(f"option {key!r} of {label}", option.annotation, given.pop(key))
        elif option.default is REQUIRED:
            raise ValueError(f"{label} needs the option {key!r}")
        else:
            values[key] = option.default
    for key, option in declared.items():
        needed = re.match(r"with (\w+):", option.description)  # which marks an option that depends on another
        if needed and not values.get(needed[1], True) and values[key] != option.default:
            warnings.warn(f"the option {key} of {label} has no effect without {needed[1]}", stacklevel=2)
    return values


def checked(what: str, annotation: Any, value: Any) -> Any:
    """``value`` as the annotated type, or a one-line error about ``what``."""
    try:
        return _adapter(annotation).validate_python((value,))[0]
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise ValueError(f"{what} cannot be {value!r}: {reason[0].lower()}{reason[1:]}") from None


@cache
def _adapter(annotation: Any) -> TypeAdapter[tuple[Any]]:
    # Inside a tuple, a dataclass or a model accepts our config too.
    return TypeAdapter(tuple[annotation], config=_CONFIG)


def all_options(label: str, cls: type, options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Every option of a class that is no plugin, checked."""
    given = checked(f"the options of {label}", dict[str, Any], options or {})
    values = take_options(label, options_of(cls), given)
    if given:
        raise ValueError(f"{label} has no option {min(given)!r}; its options are {', '.join(values) or 'none'}")
    return values
