"""How an adapter gets its explorer."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from ..bonuses.base import Bonus
from ..data.spaces import picked, require_same_spaces
from ..explorer import Explorer
from ..options import NonNegative, checked
from ..plugins.recipe import other_keywords
from ..settings import Settings

BonusLike = str | type[Bonus] | Explorer


def explorer_for(
    bonus: BonusLike,
    observation_space: gym.Space,
    action_space: gym.Space,
    keywords: Mapping[str, Any] | None = None,
    *,
    has_advantages: bool = False,
    has_info: bool = False,
) -> Explorer:
    """A new explorer for these spaces, or the user's own once it is known to fit them.

    :param bonus: what the user gave: a bonus's name or class, or a ready ``Explorer``
    :param observation_space: that of one env
    :param action_space: that of one env
    :param keywords: the user's, for ``Explorer``
    :param has_advantages: whether the adapter will call ``observe_rollout``. If not, asking for a critic is an error
    :param has_info: whether the adapter computes the user's ``state``. If not, giving one is an error
    """
    if isinstance(bonus, Explorer):
        refuse_keywords("Explorer", keywords)
        explorer = bonus
        watched = explorer.observation_space
        if explorer.settings.state is None:
            watched = picked(observation_space, explorer.settings.obs_keys)
        require_same_spaces("Explorer", explorer, watched, action_space)
    else:
        explorer = Explorer(bonus, observation_space, action_space, **keywords or {})
    if explorer.settings.critic and not has_advantages:
        raise ValueError(
            "this adapter or algorithm has no advantages for the bonus's critic to correct: drop critic and "
            "critic_options, or use BonusCallback with an on-policy algorithm. Stock SAC, TQC, CrossQ, TD3 and DDPG "
            "also take critic=True, with no options and no hindsight replay"
        )
    if explorer.settings.state and not has_info:
        raise ValueError(
            "this adapter has no info to give to state: make the state a part of the observations, and name it "
            "in obs_keys, or for TorchRL in in_keys"
        )
    return explorer


def check_keywords(bonus: BonusLike, keywords: Mapping[str, Any]) -> None:
    """Raise for a wrong name or option now, for an adapter that learns its spaces later.

    :param bonus: as for ``explorer_for``
    :param keywords: likewise
    """
    if isinstance(bonus, Explorer):
        refuse_keywords("Explorer", keywords)
        return
    call = inspect.signature(Explorer).bind(bonus, observation_space=None, action_space=None, **keywords)
    call.apply_defaults()
    with other_keywords(Explorer):
        Settings.checked(call.arguments)


def refuse_keywords(what: str, keywords: Mapping[str, Any] | None) -> None:
    if keywords:
        raise ValueError(f"a ready {what} has its own settings: give {', '.join(keywords)} to it instead")


def checked_extrinsic_weight(weight: float) -> float:
    return checked("extrinsic_weight", NonNegative, weight)
