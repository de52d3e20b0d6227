"""How an adapter gets its explorer."""

import inspect
from typing import Any

import gymnasium as gym

from ..bonuses.assembly import Assembly
from ..bonuses.base import Bonus
from ..data.spaces import picked, same_layout
from ..explorer import Explorer
from ..options import NonNegative, checked
from ..plugins.recipe import other_keywords
from ..settings import Settings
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
