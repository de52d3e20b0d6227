"""How the contents of each sort of Python object are read, and written back into the same object."""

import array
import ctypes
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from types import BuiltinFunctionType, CellType
from typing import Any

import numpy as np

Recipe = tuple[Callable[..., Any], tuple[Any, ...]]  # a function, and its arguments
_ABSENT = object()
_TWISTER_KEY = 624 * 4  # bytes of a Mersenne Twister's key, which its position follows


def memory_at(address: int, size: int) -> memoryview:
    """A window on memory. The caller keeps its owner alive."""
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


def memory_of(generator: object) -> memoryview:
    """The bytes of a generator itself. They show a draw a hundred times sooner than its state can be read."""
    native = next(cls for cls in type(generator).__mro__ if cls.__module__.startswith(("numpy.", "_random")))
    header = object.__basicsize__
    return memory_at(id(generator) + header, native.__basicsize__ - header).toreadonly()


class Part:
    """The contents of an object, one level deep."""

    is_mutable = True
    is_luck = False

    def read(self, thing: Any) -> Any:
        raise NotImplementedError

    def write(self, thing: Any, contents: Any) -> None:
        raise NotImplementedError

    def children(self, contents: Any) -> Iterable[Any]:
        """The objects that the contents refer to."""
        return ()

    def named_children(self, contents: Any) -> Iterable[tuple[str, Any]]:
        return ((f"[{index}]", child) for index, child in enumerate(self.children(contents)))

    def views(self, thing: Any) -> list[Iterable[Any]]:
        """Live views, which yield the very same objects for as long as the contents stay the same."""
        return []

    def memory(self, thing: Any) -> memoryview | None:
        """Live bytes, which stay the same for as long as the contents do. With neither, they are always read."""
        return None

    def blank(self, thing: Any) -> Recipe:
        """How to make an object that can take these contents."""
        return new_instance, (type(thing),)


def native_base(cls: type) -> type:
    """The class, written in C, that lays out an instance's memory."""
    immutable_type = 1 << 8
    for base in cls.__mro__:
        has_python_layout = base.__dictoffset__ or "__slots__" in vars(base)
        has_fields = base.__basicsize__ > object.__basicsize__  # typing.Generic has none, and is in C since 3.12
        has_native_constructor = isinstance(vars(base).get("__new__"), BuiltinFunctionType)
        if base.__flags__ & immutable_type or has_native_constructor or (has_fields and not has_python_layout):
            return base
    return object


def new_instance(cls: type, *arguments: Any) -> Any:
    """An instance on which no Python constructor has run."""
    base: Any = native_base(cls)
    instance = base.__new__(cls)
    base.__init__(instance, *arguments)
    return instance


@dataclass(frozen=True)
class Holder(Part):
    """An immutable object, which may refer to mutable ones."""

    members: Callable[[Any], Iterable[Any]]
    is_mutable = False

    def read(self, thing: Any) -> Any:
        return self.members(thing)

    def children(self, contents: Any) -> Iterable[Any]:
        return contents


@dataclass(frozen=True)
class Attributes(Part):
    """An instance's ``__dict__``, less the names in ``left_out``. Values that ``stays`` picks are never replaced."""

    stays: Callable[[Any], bool]
    left_out: frozenset[str] = frozenset()

    def read(self, thing: Any) -> dict[str, Any]:
        contents = thing.__dict__.copy()
        for name in self.left_out:
            contents.pop(name, None)
        return contents

    def write(self, thing: Any, contents: dict[str, Any]) -> None:
        live = thing.__dict__
        for name, value in list(live.items()):
            if contents.get(name, _ABSENT) is value or name in self.left_out or self.stays(value):
                continue
            if name in contents:
                live[name] = contents[name]
            else:
                del live[name]
        for name in contents.keys() - live.keys():
            live[name] = contents[name]

    def children(self, contents: dict[str, Any]) -> Iterable[Any]:
        return contents.values()

    def named_children(self, contents: dict[str, Any]) -> Iterable[tuple[str, Any]]:
        return ((f".{name}", value) for name, value in contents.items())

    def views(self, thing: Any) -> list[Iterable[Any]]:
        return [thing.__dict__, thing.__dict__.values()]


@dataclass(frozen=True)
class Slots(Part):
    """The attributes that a class declares in ``__slots__``."""

    names: tuple[str, ...]

    def read(self, thing: Any) -> dict[str, Any]:
        contents = {}
        for name in self.names:
            with suppress(AttributeError):
                contents[name] = object.__getattribute__(thing, name)
        return contents

    def write(self, thing: Any, contents: dict[str, Any]) -> None:
        for name in self.read(thing):
            object.__delattr__(thing, name)
        for name, value in contents.items():
            object.__setattr__(thing, name, value)

    def children(self, contents: dict[str, Any]) -> Iterable[Any]:
        return contents.values()


@dataclass(frozen=True)
class Items(Part):
    """The items of a ``dict`` or an ``OrderedDict``, past any methods of a subclass."""

    base: Any

    def read(self, thing: Any) -> dict[Any, Any]:
        return dict(self.base.items(thing))

    def write(self, thing: Any, contents: dict[Any, Any]) -> None:
        self.base.clear(thing)
        for key, value in contents.items():
            self.base.__setitem__(thing, key, value)

    def children(self, contents: dict[Any, Any]) -> Iterable[Any]:
        return chain(contents.values(), contents)

    def views(self, thing: Any) -> list[Iterable[Any]]:
        return [self.base.keys(thing), self.base.values(thing)]

    def blank(self, thing: Any) -> Recipe:
        if isinstance(thing, defaultdict):
            return new_instance, (type(thing), thing.default_factory)
        return super().blank(thing)


@dataclass(frozen=True)
class Elements(Part):
    """The elements of a ``list``, ``deque`` or ``set``. ``add`` is its method that adds several."""

    clear: Callable[[Any], None]
    add: Callable[[Any, Any], None]

    def read(self, thing: Any) -> tuple[Any, ...]:
        return tuple(thing)

    def write(self, thing: Any, contents: tuple[Any, ...]) -> None:
        self.clear(thing)
        self.add(thing, contents)

    def children(self, contents: tuple[Any, ...]) -> Iterable[Any]:
        return contents

    def views(self, thing: Any) -> list[Iterable[Any]]:
        return [thing]

    def blank(self, thing: Any) -> Recipe:
        if isinstance(thing, deque):
            return new_instance, (type(thing), (), thing.maxlen)
        return super().blank(thing)


class Cell(Part):
    """A variable of a closure."""

    def read(self, thing: CellType) -> tuple[Any, ...]:
        try:
            return (thing.cell_contents,)
        except ValueError:  # it has no value yet
            return ()

    def write(self, thing: CellType, contents: tuple[Any, ...]) -> None:
        if contents:
            thing.cell_contents = contents[0]
        else:
            del thing.cell_contents

    def children(self, contents: tuple[Any, ...]) -> Iterable[Any]:
        return contents

    def blank(self, thing: CellType) -> Recipe:
        return CellType, ()


class Numbers(Part):
    """The values of a NumPy array."""

    def read(self, thing: np.ndarray) -> bytes:
        return np.ndarray.tobytes(thing)

    def write(self, thing: np.ndarray, contents: bytes) -> None:
        if self.read(thing) != contents:
            np.copyto(np.asarray(thing), np.ndarray(thing.shape, thing.dtype, contents))

    def memory(self, thing: np.ndarray) -> memoryview | None:
        if not thing.flags.c_contiguous:
            return None
        return np.asarray(thing).reshape(-1).view(np.uint8).data

    def blank(self, thing: np.ndarray) -> Recipe:
        return _new_array, (type(thing), thing.shape, thing.dtype)


class Objects(Part):
    """The elements of a NumPy array of objects."""

    def read(self, thing: np.ndarray) -> tuple[Any, ...]:
        return tuple(thing.flat)

    def write(self, thing: np.ndarray, contents: tuple[Any, ...]) -> None:
        for index, value in zip(np.ndindex(thing.shape), contents, strict=True):
            thing[index] = value

    def children(self, contents: tuple[Any, ...]) -> Iterable[Any]:
        return contents

    def blank(self, thing: np.ndarray) -> Recipe:
        return _new_array, (type(thing), thing.shape, thing.dtype)


def _new_array(cls: type[np.ndarray], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.zeros(shape, dtype).view(cls)


class Buffer(Part):
    """A ``bytearray`` or an ``array.array``, which may grow."""

    def read(self, thing: Any) -> Any:
        return thing[:]

    def write(self, thing: Any, contents: Any) -> None:
        thing[:] = contents

    def blank(self, thing: Any) -> Recipe:
        if isinstance(thing, array.array):
            return array.array, (thing.typecode,)
        return bytearray, ()


class Luck(Part):
    """The state of a random generator."""

    is_luck = True

    def memory(self, thing: Any) -> memoryview | None:
        return memory_of(thing)

    def blank(self, thing: Any) -> Recipe:
        return type(thing), (0,)


class Bits(Luck):
    """One of NumPy's bit generators."""

    def read(self, thing: np.random.BitGenerator) -> Any:
        return thing.state

    def write(self, thing: np.random.BitGenerator, contents: Any) -> None:
        thing.state = contents


class Twister(Luck):
    """NumPy's MT19937, whose ``state`` is slow. Its key lasts for 624 draws, so snapshots share it."""

    def read(self, thing: np.random.MT19937) -> tuple[bytes, bytes]:
        state = ctypes.string_at(thing.ctypes.state_address, _TWISTER_KEY + 4)
        return _shared(state[:_TWISTER_KEY]), state[_TWISTER_KEY:]

    def write(self, thing: np.random.MT19937, contents: tuple[bytes, bytes]) -> None:
        memory_at(thing.ctypes.state_address, _TWISTER_KEY + 4)[:] = b"".join(contents)


class SpareGaussian(Luck):
    """A ``RandomState`` draws normal values in pairs, and keeps the second beside its bit generator."""

    def read(self, thing: Any) -> tuple[Any, int, float]:
        state = thing.get_state(legacy=False)
        return thing._bit_generator, state["has_gauss"], state["gauss"]

    def write(self, thing: Any, contents: tuple[Any, int, float]) -> None:
        state = thing.get_state(legacy=False)
        _, state["has_gauss"], state["gauss"] = contents
        thing.set_state(state)

    def children(self, contents: tuple[Any, int, float]) -> Iterable[Any]:
        return contents[:1]

    def blank(self, thing: Any) -> Recipe:
        return type(thing), (thing._bit_generator,)


class PythonLuck(Luck):
    """A ``random.Random``."""

    def read(self, thing: random.Random) -> tuple[int, bytes, int, float | None]:
        version, (*key, position), spare_gaussian = thing.getstate()
        return version, _shared(array.array("I", key).tobytes()), position, spare_gaussian

    def write(self, thing: random.Random, contents: tuple[int, bytes, int, float | None]) -> None:
        version, key, position, spare_gaussian = contents
        thing.setstate((version, (*array.array("I", key), position), spare_gaussian))

    def views(self, thing: random.Random) -> list[Iterable[Any]]:
        return [thing.__dict__.values()]


@lru_cache(maxsize=256)
def _shared(key: bytes) -> bytes:
    return key
