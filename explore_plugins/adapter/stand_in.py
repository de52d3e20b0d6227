"""Standing in for an object of a library that has no callbacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class StandIn:
    """Passes on to ``wrapped`` whatever a subclass does not define. The object itself is never changed.

    :param wrapped: the library's object
    :param own: the stand-in's own attributes. Any other that is set goes to ``wrapped``
    """

    wrapped: Any

    def __init__(self, wrapped: Any, **own: Any) -> None:
        vars(self).update(own, wrapped=wrapped)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that ``isinstance`` and ``super``, which skrl's evaluation calls on its agent, take it for the object."""
        return self.wrapped.__class__

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    def __getattr__(self, name: str) -> Any:
        if "wrapped" not in vars(self):  # while it is being unpickled
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self.wrapped, name, value)


@contextmanager
def standing_in(owner: Any, name: str, stand_in: Any) -> Iterator[None]:
    """An attribute has another value for a while."""
    original = getattr(owner, name)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        setattr(owner, name, original)
