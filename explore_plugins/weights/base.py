"""The base class of weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import ClassVar, TypeVar

import numpy as np
import torch

from ..plugins.base import Plugin
from ..storage.attributes import SavedAttributes

Fact = TypeVar("Fact")


@dataclass(frozen=True)
class Experience:
    """The transitions since the last update, oldest first. Each array has a row for each."""

    env: np.ndarray  # the index of the env that made it
    action: np.ndarray  # (n, features)
    reward: np.ndarray  # the task's own
    terminated: np.ndarray
    truncated: np.ndarray
    episode_start: np.ndarray  # it follows a reset that no ending announced
    bonus: np.ndarray  # normalised, and not weighted
    stale: bool = False  # whether the learner will replay these bonuses as they are, since they are episodic
    rollout_size: int = 0  # the transitions between an on-policy learner's updates, if the adapter knows them
    next_obs: torch.Tensor | None = None  # (n, features), on the explorer's device


def worked_out_once(function: Callable[[Experience], Fact]) -> Callable[[Experience], Fact]:
    """For a costly fact about an experience, which both the weight and the diagnostics ask for."""

    @wraps(function)
    def remembered(experience: Experience) -> Fact:
        facts = vars(experience)
        if function.__name__ not in facts:
            facts[function.__name__] = function(experience)
        return facts[function.__name__]

    return remembered


class Weight(Plugin, SavedAttributes):
    """Decides how much a bonus counts beside the task's reward.

    Set ``value``, and write ``update`` if the weight follows the run. Options are the constructor's typed keyword
    arguments. Attributes are saved, so they should be numbers, NumPy arrays, or lists and dicts of these.
    """

    uses_critic: ClassVar[bool] = False  # whether on-policy callbacks give the bonus a critic unless told otherwise
    is_adaptive: ClassVar[bool] = True  # which only a number and a schedule are not
    value: float = 1.0  # the factor on the normalised bonus; an attribute, or a property
    budget_used = 0.0  # from 0 to 1, while an adapter that knows the run's budget is at work
    reason = ""  # why the value is what it is, in a few words for the log; an attribute, or a property

    @property
    def reward_size(self) -> float:
        """The size of the task's rewards that ``value`` was set against, so that it can be normalised as they are.

        With 0, ``value`` is in the units of the reward that the learner sees.
        """
        return 0.0

    def follow_run(self, seen: int, budget_used: float) -> None:
        """The explorer calls this before each use, with its count of transitions."""
        self.budget_used = budget_used

    def update(self, experience: Experience) -> None:
        """Follow the run.

        :param experience: the transitions since the last update
        """

    def shape(self, bonuses: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """What ``value`` multiplies, and what the bonus's critic learns: entry by entry, and changing nothing.

        :param bonuses: normalised, (steps, envs)
        :param rewards: the task's, for the same steps
        :param terminated: likewise
        """
        return bonuses

    def advantage_factors(
        self, task: np.ndarray, bonus: np.ndarray, rewards: np.ndarray, terminated: np.ndarray
    ) -> tuple[float, float]:
        """The factors on a rollout's two advantages, where the bonus has a critic. It runs once for each rollout.

        :param task: the advantages of the task's reward
        :param bonus: those of the shaped bonus
        :param rewards: the task's, for the same steps
        :param terminated: likewise
        """
        return 1.0, self.value

    def metrics(self) -> dict[str, float]:
        """Numbers to log after an update."""
        return {}
