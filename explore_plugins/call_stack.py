"""Who is calling, where another library tells us nothing."""

import inspect
import warnings
from collections.abc import Iterator
from types import FrameType

_LIBRARIES = frozenset(
    {"explore_plugins", "gymnasium", "torch", "tensordict"}
    | {"stable_baselines3", "sb3_contrib", "sbx", "torchrl", "rsl_rl", "skrl"}
)


def callers() -> Iterator[FrameType]:
    """The running frames, from the one that asks outwards."""
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        yield frame


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")


def warn_user(message: str) -> None:
    """Warn at the user's own line, however many layers of ours and of an RL library lie between."""
    level = 1
    for frame in callers():
        if module_of(frame).partition(".")[0] not in _LIBRARIES:
            break
        level += 1
    warnings.warn(message, stacklevel=level)
