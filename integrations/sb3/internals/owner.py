"""How a policy finds the algorithm that built it."""

import copy
import weakref
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from explore_plugins.call_stack import callers


class Owner:
    """The algorithm whose ``_setup_model`` is running when this object is made, if there is one.

    SB3 tells a policy and a replay buffer nothing of each other, nor of the discount, the seed or the
    logger, and an object shared through their keywords is saved and loaded as two. So we look up the call
    stack, once. ``DQN(...)`` and ``DQN.load(...)`` both pass through here; ``policy.load`` has no owner.
    """

    def __init__(self) -> None:
        self._reference: weakref.ref[BaseAlgorithm] | None = None
        self._belong_to(_caller("_setup_model"))

    @property
    def is_being_loaded(self) -> bool:
        """Whether the algorithm's settings come from a file, and not from its constructor."""
        frame = running_frame("load")
        return self.algorithm is not None and frame is not None and frame.f_locals.get("model") is self.algorithm

    def _belong_to(self, algorithm: Any) -> None:
        if isinstance(algorithm, BaseAlgorithm):
            self._reference = weakref.ref(algorithm)

    @property
    def algorithm(self) -> Any:
        return self._reference() if self._reference else None

    def is_collecting(self, observation: Any) -> bool:
        """Whether this is the algorithm asking for a training action, and not an evaluation."""
        algorithm = self.algorithm
        if algorithm is None:
            return False
        return observation is algorithm._last_obs or _caller("_sample_action") is algorithm  # a subclass may cast it

    def __getstate__(self) -> dict[str, Any]:
        return {"_reference": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Owner":
        """A policy that is copied along with its algorithm belongs to the copy."""
        twin = copy.copy(self)
        twin._belong_to(memo.get(id(self.algorithm)))
        return twin


def _caller(method: str) -> Any:
    """The object whose method of this name is running, if there is one."""
    frame = running_frame(method)
    return frame.f_locals.get("self") if frame else None


def running_frame(*functions: str) -> Any:
    """The innermost frame of a function with one of these names, or None."""
    return next((frame for frame in callers() if frame.f_code.co_name in functions), None)
