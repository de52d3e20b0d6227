"""Imagining transitions for an algorithm, as far as the model's error on held-out ones allows."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from explore_plugins.rollouts.base import Rollout

from .mixing import ImaginedRows
from .sde import fresh_noise

_MAX_BYTES = 2**30
_MOST_RATIO = 0.9
_LONGEST_HORIZON = 10
_UNMEASURED_HORIZON = 5
_ERROR_BUDGET = 0.3  # of a rollout, over which the steps' errors add up
_GOOD = 0.3  # the error up to which the model is used in full
_USELESS = 0.7
_PATIENCE = 10  # updates in a row that leave the model useless, before a warning


class Imagination:
    """The latest rollouts of one algorithm in one model, and the share of a training batch that they get."""

    def __init__(self, algorithm: Any, rollout: Rollout) -> None:
        self.algorithm = algorithm
        self.rollout = rollout
        self.world = rollout.context.model
        self.rows: ImaginedRows | None = None
        self.ratio = 0.0
        self.version = 0  # of the model, as the rows were imagined
        self._unused_for = 0  # updates of the model

    def longest_horizon(self, n_rollouts: int) -> int:
        """That fits in memory."""
        width = 2 * self.world.context.obs_dim + self.world.context.action_dim
        return _MAX_BYTES // (4 * n_rollouts * width)

    def renew(self, n_rollouts: int, ratio: float | None, horizon: int | None, random_share: float) -> dict[str, float]:
        """Replace the rows, and return metrics. A ratio or a horizon of None follows the model's error."""
        error = self.world.unexplained()
        metrics = {} if error is None else {"unexplained": error}
        self.ratio = self._trusted_ratio(error or 0) if ratio is None else ratio
        if horizon is None:
            horizon = min(_trusted_horizon(error), self.longest_horizon(n_rollouts))
        self.rows = None
        if self.ratio:
            starts = self.world.real_observations(n_rollouts).numpy(force=True)
            transitions = self.rollout.run(starts, partial(self._act, random_share=random_share), horizon)
            metrics["rollout_length"] = len(transitions.reward) / n_rollouts
            if len(transitions.reward):
                self.rows = ImaginedRows(self.algorithm, transitions)
            else:
                warnings.warn("every imagined step was cut, so the agent learns from real ones alone", stacklevel=2)
        self.version = self.world.version
        metrics["imagined_share"] = self.ratio if self.rows else 0
        return metrics

    def _trusted_ratio(self, error: float) -> float:
        if error < _USELESS:
            self._unused_for = 0
            return float(np.interp(error, [_GOOD, _USELESS], [_MOST_RATIO, 0]))
        self._unused_for += 1
        if self._unused_for == _PATIENCE:
            warnings.warn(
                f"the model misses {error:.0%} of the variance of the next observation or the reward, so the agent "
                "learns from real steps alone: the task may be noisy, hide some of its state, or seldom reward",
                stacklevel=2,
            )
        return 0.0

    def _act(self, obs: np.ndarray, random_share: float) -> np.ndarray:
        normalizer = self.algorithm.get_vec_normalize_env()
        if normalizer:
            obs = normalizer.normalize_obs(obs)
        # SBX compiles its policy for each number of rows, and rollouts end at any time.
        padded = np.resize(obs, (2 ** math.ceil(math.log2(len(obs))), *obs.shape[1:]))
        with fresh_noise(self.algorithm, len(padded)):
            actions = self.algorithm.policy.predict(padded)[0][: len(obs)]
        rng = np.random.default_rng(int(self.world.context.randint(2**31)))
        chosen = rng.random(len(obs)) < random_share
        space = self.algorithm.action_space
        if isinstance(space, spaces.Box):
            actions[chosen] = rng.uniform(space.low, space.high, actions[chosen].shape)
        else:
            actions[chosen] = rng.integers(space.n, size=actions[chosen].shape)
        return actions


def _trusted_horizon(error: float | None) -> int:
    if error is None:
        return _UNMEASURED_HORIZON
    return int(np.clip(_ERROR_BUDGET / (error + 1e-9), 1, _LONGEST_HORIZON))
