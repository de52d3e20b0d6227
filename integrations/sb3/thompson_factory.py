"""Thompson sampling for stock DQN."""

from collections.abc import Mapping
from typing import Any

from explore_plugins.options import SmallCount, checked
from explore_plugins.plugins.recipe import Recipe, other_keywords
from explore_plugins.posteriors.base import Posterior

from .thompson_buffer import ThompsonBuffer
from .thompson_policy import ThompsonPolicy


def thompson(
    posterior: str | type[Posterior] = "hypermodel",
    *,
    policy_kwargs: Mapping[str, Any] | None = None,
    n_steps: int = 1,
    action_masks: bool = False,
    scale_rewards: bool = True,
    tune_dqn: bool = True,
    options: Mapping[str, Any] | None = None,
    **loose_options: Any,
) -> dict[str, Any]:
    """The keywords that make SB3's ``DQN`` follow one sampled Q-function an episode, in place of ε-greedy.

    >>> from stable_baselines3 import DQN
    >>> model = DQN(env="CartPole-v1", **thompson("bootstrap", n_heads=10)).learn(200)
    >>> type(model) is DQN
    True

    :param posterior: a posterior's name or class
    :param policy_kwargs: what DQN's own policies take, such as ``net_arch``
    :param n_steps: the length of the returns; their discount is DQN's ``gamma``
    :param action_masks: obey the env's ``action_masks()``; this also sets ``learning_starts`` to 0
    :param scale_rewards: learn in a unit that is measured from the rewards, so that their size does not matter
    :param tune_dqn: replace the learning rate, batch size and rates of updates that you leave to DQN, except on images
    :param options: the posterior's options
    :param loose_options: shorthand for those
    """
    with other_keywords("net_arch goes inside policy_kwargs, and DQN's own keywords go to DQN"):
        recipe = Recipe.of("posterior", posterior, options, **loose_options)
    network = checked("policy_kwargs", dict[str, Any], policy_kwargs or {})
    own = {
        "posterior": recipe.plugin,
        "posterior_options": recipe.options,
        "scale_rewards": checked("scale_rewards", bool, scale_rewards),
        "tune_dqn": checked("tune_dqn", bool, tune_dqn),
    }
    keywords: dict[str, Any] = {
        "policy": ThompsonPolicy,
        "policy_kwargs": network | own,
        "replay_buffer_class": ThompsonBuffer,
        "replay_buffer_kwargs": {"n_steps": checked("n_steps", SmallCount, n_steps)},
        "exploration_initial_eps": 0.0,
        "exploration_final_eps": 0.0,
    }
    if checked("action_masks", bool, action_masks):
        keywords["policy_kwargs"]["action_masks"] = True
        keywords["learning_starts"] = 0  # before which DQN acts at random, masks or not
    return keywords
