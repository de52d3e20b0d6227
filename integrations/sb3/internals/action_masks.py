"""Action masks, by SB3-Contrib's convention: an env's ``action_masks()`` is True for each legal action."""

import inspect
from typing import Any

import numpy as np
from stable_baselines3 import DQN

from explore_plugins.posteriors.base import Posterior


def require_support(algorithm: DQN, posterior: Posterior) -> None:
    if "legal" not in inspect.signature(posterior.next_values).parameters:
        raise TypeError(f"for action masks, {type(posterior).__name__}.next_values must take the argument legal")
    if algorithm.learning_starts or algorithm.exploration_initial_eps or algorithm.exploration_final_eps:
        raise ValueError("DQN's random actions ignore action masks: set learning_starts and both values of ε to 0")
    if algorithm.env is not None and not algorithm.env.has_attr("action_masks"):
        raise ValueError("action_masks=True needs an env with an action_masks() method, which this one lacks")


def of_envs(algorithm: DQN) -> np.ndarray:
    envs: Any = algorithm.env
    return checked_masks(envs.env_method("action_masks"), envs.num_envs, envs.action_space.n)


def checked_masks(masks: Any, rows: int, actions: int) -> np.ndarray:
    """As (rows, actions) booleans."""
    legal = np.atleast_2d(np.asarray(masks, bool))
    if legal.shape != (rows, actions):
        raise ValueError(f"{rows} action mask(s) of {actions} values were expected, not the shape {legal.shape}")
    if not legal.any(1).all():
        raise ValueError(f"the action mask of env {legal.any(1).argmin()} allows no action")
    return legal
