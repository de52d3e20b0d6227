"""What the adapters share: getting an explorer, and copying steps."""

import inspect
from typing import Any

import gymnasium as gym
import numpy as np

from .bonuses.base import Bonus
from .explorer import Explorer, recipes
from .options import NonNegative, checked
from .schedules import checked_weight
from .spaces import same_layout
from .transitions import map_arrays

BonusLike = str | type[Bonus] | Explorer


def explorer_for(
    bonus: BonusLike, observation_space: gym.Space, action_space: gym.Space, keywords: dict[str, Any]
) -> Explorer:
    """A new explorer for these spaces, or the user's own once it is known to fit them."""
    if not isinstance(bonus, Explorer):
        return Explorer(bonus, observation_space, action_space, **keywords)
    check_settings(bonus, keywords)
    for own, given in ((bonus.observation_space, observation_space), (bonus.action_space, action_space)):
        if not same_layout(own, given):
            raise ValueError(f"the Explorer was made for {own}, but this env has {given}")
    return bonus


def check_settings(bonus: BonusLike, keywords: dict[str, Any]) -> None:
    """Raise for a wrong name or option now, for an adapter that learns its spaces later."""
    if not isinstance(bonus, Explorer):
        call = inspect.signature(Explorer).bind(bonus, None, None, **keywords)
        call.apply_defaults()
        recipes(**{key: call.arguments[key] for key in inspect.signature(recipes).parameters})
        checked_weight(call.arguments["weight"])
    elif keywords:
        raise ValueError(f"a ready Explorer has its own settings: give {', '.join(keywords)} to it instead")


def checked_extrinsic_weight(weight: float) -> float:
    return checked("extrinsic_weight", NonNegative, weight)


def copied(tree: Any) -> Any:
    """A copy of an observation or action, since envs and algorithms reuse their arrays."""
    return tree.copy() if type(tree) is np.ndarray else map_arrays(np.array, tree)


def with_successors(obs: Any, finals: dict[int, Any]) -> Any:
    """A copy of several envs' observations, with their final ones in place of the resets."""
    if isinstance(obs, dict):
        return {key: with_successors(obs[key], {i: final[key] for i, final in finals.items()}) for key in obs}
    if isinstance(obs, tuple):
        return tuple(with_successors(obs[k], {i: final[k] for i, final in finals.items()}) for k in range(len(obs)))
    successors = np.array(obs)
    for env, final in finals.items():
        successors[env] = final
    return successors
