"""What the adapters share: getting an explorer, and copying steps."""

import inspect
import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from .bonuses.assembly import Assembly
from .bonuses.base import Bonus
from .explorer import Explorer
from .options import NonNegative, checked
from .recipe import other_keywords
from .settings import Settings
from .spaces import picked, same_layout
from .transitions import join_arrays, map_arrays
from .zoo import is_for_evaluation

BonusLike = str | type[Bonus] | Explorer


def explorer_for(
    bonus: BonusLike, observation_space: gym.Space, action_space: gym.Space, keywords: dict[str, Any]
) -> Explorer:
    """A new explorer for these spaces, or the user's own once it is known to fit them."""
    if not isinstance(bonus, Explorer):
        return Explorer(bonus, observation_space, action_space, **keywords)
    refuse_keywords("Explorer", keywords)
    require_same_spaces("Explorer", bonus, picked(observation_space, bonus._settings.obs_keys), action_space)
    return bonus


def wrapper_explorer(
    bonus: BonusLike, observation_space: gym.Space, action_space: gym.Space, keywords: dict[str, Any]
) -> Explorer:
    explorer = explorer_for(bonus, observation_space, action_space, keywords)
    refuse_critic(explorer, "a wrapper")
    if is_for_evaluation() and explorer is not bonus:
        explorer.frozen, explorer.weight = True, 0
    return explorer


def require_same_spaces(what: str, ready: Any, observation_space: gym.Space, action_space: gym.Space) -> None:
    for own, given in ((ready.observation_space, observation_space), (ready.action_space, action_space)):
        if not same_layout(own, given):
            raise ValueError(f"the {what} was made for {own}, but this env has {given}")


def refuse_keywords(what: str, keywords: dict[str, Any]) -> None:
    if keywords:
        raise ValueError(f"a ready {what} has its own settings: give {', '.join(keywords)} to it instead")


def refuse_critic(explorer: Explorer, adapter: str) -> None:
    if explorer._settings.critic:
        raise ValueError(
            f"{adapter} has no advantages for the bonus's critic to correct: drop critic and critic_options, or use "
            "BonusCallback with an on-policy algorithm"
        )


def check_settings(bonus: BonusLike, keywords: dict[str, Any]) -> None:
    """Raise for a wrong name or option now, for an adapter that learns its spaces later."""
    if not isinstance(bonus, Explorer):
        call = inspect.signature(Explorer).bind(bonus, None, None, **keywords)
        call.apply_defaults()
        with other_keywords(Explorer):
            Assembly.of(**{key: call.arguments[key] for key in inspect.signature(Assembly.of).parameters})
        Settings.checked(call.arguments)
    else:
        refuse_keywords("Explorer", keywords)


def checked_extrinsic_weight(weight: float) -> float:
    return checked("extrinsic_weight", NonNegative, weight)


def copied(tree: Any) -> Any:
    """A copy of an observation or action, since envs and algorithms reuse their arrays."""
    return tree.copy() if type(tree) is np.ndarray else map_arrays(np.array, tree)


class Successors:
    """Puts final observations in place of a vector env's resets.

    An env that reuses its observation array has its final one overwritten by the reset, inside the
    vector env and out of our reach. That is told by the first few episodes, and warned of.
    """

    def __init__(self) -> None:
        self._doubts_left = 3

    def __call__(self, previous: Any, obs: Any, finals: dict[int, Any]) -> Any:
        successors = _replaced(obs, finals)
        for env in finals if self._doubts_left > 0 else ():
            if not _equal_at(env, successors, obs):
                self._doubts_left = -1
            elif not _equal_at(env, successors, previous):
                self._doubts_left -= 1
                if self._doubts_left == 0:
                    warnings.warn(
                        "every episode has ended on the very observation that began the next. If the env reuses "
                        "its observation array, its final observations are being lost: make it return a copy",
                        stacklevel=2,
                    )
        return successors


def _replaced(obs: Any, finals: dict[int, Any]) -> Any:
    if isinstance(obs, dict | tuple):
        keys = obs if isinstance(obs, dict) else range(len(obs))
        parts = {key: _replaced(obs[key], {env: final[key] for env, final in finals.items()}) for key in keys}
        return parts if isinstance(obs, dict) else tuple(parts.values())
    successors = np.array(obs)
    for env, final in finals.items():
        successors[env] = final
    return successors


def _equal_at(env: int, a: Any, b: Any) -> bool:
    verdicts: list[bool] = []
    join_arrays(lambda pair: verdicts.append(np.array_equal(pair[0][env], pair[1][env])), [a, b])
    return all(verdicts)
