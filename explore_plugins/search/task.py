"""What policy search knows of a task: from the user's arguments, or else from the env."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from ..adapter.explorers import require_same_spaces
from ..costs.saturating import SaturatingCost
from ..data.collect import time_limit
from ..data.spaces import checked_observations, flat_bounds
from ..nn.angles import AngleColumns, Circles
from ..options import Count, checked
from ..storage.spaces import space_from_plain, space_to_plain
from .problem import Cost

LEARNED = "learned"
_START_RULES = ("auto", "episodes", "data", "space")
_DEFAULT_HORIZON, _LONGEST_DEFAULT = 40, 100
_START_SAMPLES = 2_000
_BLUR = 0.3  # standard deviations of the data


@dataclass(frozen=True)
class Task:
    observation_space: gym.spaces.Box
    action_space: gym.spaces.Box
    cost: Cost | str
    angles: tuple[int, ...]
    starts: np.ndarray | str
    horizon: int
    cost_is_the_envs: bool

    def __str__(self) -> str:
        cost = "the env's" if self.cost_is_the_envs else self.cost if isinstance(self.cost, str) else "given"
        starts = self.starts if isinstance(self.starts, str) else f"{len(self.starts)} states"
        return f"cost={cost!r}, horizon={self.horizon}, starts={starts!r}, angles={self.angles}"

    @classmethod
    def of(cls, env: gym.Env | tuple[Any, Any], cost: Any, angles: Any, starts: Any, horizon: int | None) -> "Task":
        """An env may offer ``cost``, ``angles``, and ``start_mean`` with ``start_sd``."""
        observations, actions = env if isinstance(env, tuple) else (env.observation_space, env.action_space)
        if not isinstance(observations, gym.spaces.Box) or observations.dtype.kind != "f":
            raise TypeError(f"PolicySearch needs continuous Box observations, not {observations}")
        if not isinstance(actions, gym.spaces.Box) or actions.dtype.kind != "f" or not actions.is_bounded():
            raise TypeError(f"PolicySearch needs continuous, bounded Box actions to differentiate in, not {actions}")
        own = _offers(env)
        if cost_is_the_envs := cost is None and "cost" in own:
            cost = own["cost"]
        cost = LEARNED if cost is None else cost
        if not (callable(cost) or cost == LEARNED):
            raise ValueError(f"cost must be a function of (obs, action, next_obs), or {LEARNED!r}; not {cost!r}")
        if isinstance(cost, SaturatingCost) and cost.obs_dim != observations.low.size:
            raise ValueError(f"the cost is for {cost.obs_dim} features, and the task has {observations.low.size}")
        if not isinstance(starts, str):
            starts = checked_observations("starts", starts, observations)
        elif starts not in _START_RULES:
            raise ValueError(f"starts must be observations, or one of {', '.join(_START_RULES)}; not {starts!r}")
        elif starts == "space" and not observations.is_bounded():
            raise ValueError("starts='space' needs bounded observations: use 'data'")
        elif starts == "auto" and "start_mean" in own:
            noise = np.random.default_rng(0).standard_normal((_START_SAMPLES, *observations.shape))
            mean = checked_observations("the env's start_mean", own["start_mean"], observations)
            starts = mean + own.get("start_sd", 0) * (noise - noise.mean(0)) / noise.std(0)
        limit = time_limit(env) or _DEFAULT_HORIZON
        longest = _LONGEST_DEFAULT if cost_is_the_envs else _DEFAULT_HORIZON
        horizon = checked("horizon", Count | None, horizon) or min(limit, longest)
        angles = checked("angles", AngleColumns, own.get("angles", ()) if angles is None else angles)
        return cls(observations, actions, cost, angles, starts, horizon, cost_is_the_envs)

    def start_states(
        self, firsts: torch.Tensor, data: torch.Tensor, generator: torch.Generator, online: bool
    ) -> torch.Tensor:
        """Flat rows to plan from, given the first observations of episodes and all observations."""
        if not isinstance(self.starts, str):
            return data.new_tensor(self.starts).flatten(1)
        if self.starts == "space":
            low, high = flat_bounds(self.observation_space).to(data)
            return low + (high - low) * torch.rand(_START_SAMPLES, len(low), generator=generator).to(data)
        # A plan that is shorter than an episode has to work from wherever the episode goes.
        covers_episodes = len(data) <= self.horizon * len(firsts)
        if self.starts == "episodes" or (self.starts == "auto" and covers_episodes):
            return firsts
        return self._blurred(data, generator) if self.starts == "auto" and online else data

    def _blurred(self, data: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """A few episodes are thin lines through the space, and a controller trained on those can stall between them.

        Only later trials can correct the model there, so this is not for a log.
        """
        circles = Circles(self.angles, self.observation_space).to(data.device)
        spread = _BLUR * circles.shortest(data - data[0]).std(0, correction=0)
        rows = data[torch.randint(len(data), (_START_SAMPLES,), generator=generator)]
        noise = torch.randn(rows.shape, generator=generator).to(data)
        return circles(rows + spread * noise).clamp(*flat_bounds(self.observation_space).to(data))

    def to_plain(self) -> dict[str, Any]:
        cost = (
            self.cost._to_plain() if type(self.cost) is SaturatingCost else None if callable(self.cost) else self.cost
        )
        spaces = {name: space_to_plain(getattr(self, name)) for name in ("observation_space", "action_space")}
        return {**vars(self), **spaces, "cost": cost}

    @classmethod
    def from_plain(cls, plain: dict[str, Any], cost: Cost | None, env: gym.Env | None) -> "Task":
        if plain["cost"] is None and cost is None and plain["cost_is_the_envs"]:
            cost = _offers(env).get("cost")
        if plain["cost"] is None and cost is None:
            raise ValueError(
                "the cost was a function, which a file cannot hold: pass cost= again, or the env that has it"
            )
        if plain["cost"] is not None and cost is not None:
            raise ValueError("the file already holds its cost: drop cost=")
        saved = SaturatingCost._from_plain(plain["cost"]) if isinstance(plain["cost"], list) else plain["cost"]
        spaces = {name: space_from_plain(plain[name]) for name in ("observation_space", "action_space")}
        task = cls(**{**plain, **spaces, "cost": cost or saved})
        if env:
            require_same_spaces("saved search", task, env.observation_space, env.action_space)
            if env.action_space != task.action_space:
                raise ValueError(f"the saved search acts in {task.action_space}, but this env in {env.action_space}")
        return task


def _offers(env: Any) -> dict[str, Any]:
    """A wrapper that changes observations, actions or rewards makes what the env says about them untrue."""
    changing = gym.ObservationWrapper, gym.ActionWrapper, gym.RewardWrapper
    while isinstance(env, gym.Wrapper):
        if isinstance(env, changing) or env.observation_space != env.env.observation_space:
            return {}
        env = env.env
    if not callable(getattr(env, "cost", None)):
        return {}
    return {name: getattr(env, name) for name in ("cost", "angles", "start_mean", "start_sd") if hasattr(env, name)}
