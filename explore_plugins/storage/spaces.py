"""Gymnasium spaces as plain data."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces

from ..data.spaces import unsupported


def space_to_plain(space: gym.Space) -> dict[str, Any]:
    """A supported space's kind and constructor arguments."""
    match space:
        case spaces.Box():
            return {"kind": "Box", "low": space.low, "high": space.high, "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "kind": "MultiDiscrete",
                "nvec": space.nvec,
                "start": space.start,
                "dtype": str(space.dtype),
            }
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": space.n}
        case spaces.Dict():
            return {"kind": "Dict", "parts": [(key, space_to_plain(part)) for key, part in space.items()]}
        case spaces.Tuple():
            return {"kind": "Tuple", "parts": [space_to_plain(part) for part in space]}
    raise unsupported(space)


def space_from_plain(plain: dict[str, Any]) -> gym.Space:
    arguments = dict(plain)
    kind = arguments.pop("kind")
    if kind == "Dict":
        return spaces.Dict([(key, space_from_plain(part)) for key, part in plain["parts"]])
    if kind == "Tuple":
        return spaces.Tuple([space_from_plain(part) for part in plain["parts"]])
    leaves = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
    return {leaf.__name__: leaf for leaf in leaves}[kind](**arguments)
