"""What policy search knows of a task: from the user's arguments, or else from the env."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from ..data.collect import time_limit
from ..data.spaces import checked_observations, flat_bounds, require_same_spaces
from ..env_layers import layers_of
from ..nn.angles import AngleColumns, Circles
from ..options import Count, Options, checked
from ..plugins.recipe import Recipe
from ..plugins.registry import available
from ..storage.recipes import stored_recipe
from ..storage.spaces import space_from_plain, space_to_plain
from .costs.base import Cost, CostFunction
from .costs.saturating import SaturatingCost

LEARNED = "learned"
_START_RULES = ("auto", "episodes", "data", "space")
_DEFAULT_HORIZON = 40
_LONGEST_DEFAULT = 100
_START_SAMPLES = 2_000
_BLUR = 0.3  # standard deviations of the data
_WATCHING_WRAPPERS = ("gymnasium.wrappers.common", "gymnasium.wrappers.rendering", "stable_baselines3.common.monitor")


@dataclass(frozen=True)
class Task:
    observation_space: gym.spaces.Box
    action_space: gym.spaces.Box
    cost: CostFunction | str
    angles: tuple[int, ...]
    starts: np.ndarray | str
    horizon: int
    cost_is_the_envs: bool
    cost_recipe: Recipe | None  # of a cost that was given by its name or class

    def __str__(self) -> str:
        cost = "given"
        if self.cost_recipe:
            cost = self.cost_recipe.name
        elif self.cost_is_the_envs:
            cost = "the env's"
        elif isinstance(self.cost, str):
            cost = self.cost
        starts = self.starts if isinstance(self.starts, str) else f"{len(self.starts)} states"
        return f"cost={cost!r}, horizon={self.horizon}, starts={starts!r}, angles={self.angles}"

    @classmethod
    def of(cls, env: Any, *, cost: Any, cost_options: Options, angles: Any, starts: Any, horizon: int | None) -> "Task":
        """An env may offer ``cost``, ``angles``, and ``start_mean`` with ``start_sd``."""
        if isinstance(env, tuple):
            observations, actions = env
        else:
            observations, actions = env.observation_space, env.action_space
        if not isinstance(observations, gym.spaces.Box) or observations.dtype.kind != "f":
            raise TypeError(f"PolicySearch needs continuous Box observations, not {observations}")
        if not isinstance(actions, gym.spaces.Box) or actions.dtype.kind != "f" or not actions.is_bounded():
            raise TypeError(f"PolicySearch needs continuous, bounded Box actions to differentiate in, not {actions}")
        own = _offers(env)
        cost_is_the_envs = cost is None and "cost" in own
        recipe = _cost_recipe(cost, cost_options)
        if recipe:
            cost = recipe.build()
        elif cost is None:
            cost = own.get("cost", LEARNED)
        if isinstance(cost, Cost) and cost.obs_dim not in (None, observations.low.size):
            raise ValueError(f"the cost is for {cost.obs_dim} features, and the task has {observations.low.size}")
        if angles is None:
            angles = own.get("angles", ())
        limit = time_limit(env) or _DEFAULT_HORIZON
        longest = _LONGEST_DEFAULT if cost_is_the_envs else _DEFAULT_HORIZON
        return cls(
            observation_space=observations,
            action_space=actions,
            cost=cost,
            angles=checked("angles", AngleColumns, angles),
            starts=_checked_starts(starts, observations, own),
            horizon=checked("horizon", Count | None, horizon) or min(limit, longest),
            cost_is_the_envs=cost_is_the_envs,
            cost_recipe=recipe,
        )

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
        if self.starts == "auto" and online:
            return self._blurred(data, generator)
        return data

    def _blurred(self, data: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """A few episodes are thin lines through the space, and a controller trained on those can stall between them.

        Only later trials can correct the model there, so this is not for a log.
        """
        circles = Circles(self.angles, self.observation_space).to(data.device)
        spread = _BLUR * circles.shortest(data - data[0]).std(0, correction=0)
        rows = data[torch.randint(len(data), (_START_SAMPLES,), generator=generator)]
        noise = torch.randn(rows.shape, generator=generator).to(data)
        return circles(rows + spread * noise).clamp(*flat_bounds(self.observation_space).to(data))

    def random_action(self, rng: np.random.Generator, scale: float) -> np.ndarray:
        """Uniform over this share of the action range, about its middle."""
        space = self.action_space
        offset = scale * rng.uniform(-1, 1, space.shape)
        return ((space.high + space.low + offset * (space.high - space.low)) / 2).astype(space.dtype)

    def to_plain(self) -> dict[str, Any]:
        cost: Any = None  # which stands for a function
        if type(self.cost) is SaturatingCost:
            cost = self.cost.to_plain()
        elif self.cost_recipe:
            cost = self.cost_recipe.to_plain()
        elif isinstance(self.cost, str):
            cost = self.cost
        return {
            "observation_space": space_to_plain(self.observation_space),
            "action_space": space_to_plain(self.action_space),
            "cost": cost,
            "angles": self.angles,
            "starts": self.starts,
            "horizon": self.horizon,
            "cost_is_the_envs": self.cost_is_the_envs,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], cost: Any, cost_options: Options, env: gym.Env | None) -> "Task":
        recipe = None
        if isinstance(plain["cost"], dict):
            recipe = stored_recipe("cost", plain["cost"], cost, cost_options)
            cost = recipe.build()
        elif plain["cost"] is None:
            if cost is None and plain["cost_is_the_envs"]:
                cost = _offers(env).get("cost")
            if cost is None:
                raise ValueError(
                    "the cost was a function, which a file cannot hold: pass cost= again, or the env that has it"
                )
        elif cost is not None or cost_options:
            raise ValueError("the file already holds its cost: drop cost=")
        elif plain["cost"] == LEARNED:
            cost = LEARNED
        else:
            cost = SaturatingCost.from_plain(plain["cost"])
        spaces = {name: space_from_plain(plain[name]) for name in ("observation_space", "action_space")}
        fields: dict[str, Any] = {**plain, **spaces, "cost": cost, "cost_recipe": recipe}
        task = cls(**fields)
        if env:
            require_same_spaces("saved search", task, env.observation_space, env.action_space)
            if env.action_space != task.action_space:
                raise ValueError(f"the saved search acts in {task.action_space}, but this env in {env.action_space}")
        return task


def _cost_recipe(cost: Any, options: Options) -> Recipe | None:
    if isinstance(cost, type) or (isinstance(cost, str) and cost in available("cost")):
        return Recipe.of("cost", cost, options)
    if not (cost is None or callable(cost) or cost == LEARNED):
        names = ", ".join(map(repr, [LEARNED, *available("cost")]))
        raise ValueError(f"cost must be a function of (obs, action, next_obs), or one of {names}; not {cost!r}")
    if options:
        raise ValueError("cost_options are for a cost that is given by its name or class: drop them")
    return None


def _checked_starts(starts: Any, space: gym.spaces.Box, offers: dict[str, Any]) -> np.ndarray | str:
    if not isinstance(starts, str):
        return checked_observations("starts", starts, space)
    if starts not in _START_RULES:
        raise ValueError(f"starts must be observations, or one of {', '.join(_START_RULES)}; not {starts!r}")
    if starts == "space" and not space.is_bounded():
        raise ValueError("starts='space' needs bounded observations: use 'data'")
    if starts == "auto" and "start_mean" in offers:
        noise = np.random.default_rng(0).standard_normal((_START_SAMPLES, *space.shape))
        mean = checked_observations("the env's start_mean", offers["start_mean"], space)
        return mean + offers.get("start_sd", 0) * (noise - noise.mean(0)) / noise.std(0)
    return starts


def _offers(env: Any) -> dict[str, Any]:
    """A wrapper that may change observations, actions, rewards or starts makes what the env says about them untrue."""
    *wrappers, inner = layers_of(env)
    if any(_may_change(each, "step") or each.observation_space != inner.observation_space for each in wrappers):
        return {}
    if not callable(getattr(inner, "cost", None)):
        return {}
    names = ["cost", "angles"]
    if not any(_may_change(each, "reset") for each in wrappers):
        names += ["start_mean", "start_sd"]
    return {name: getattr(inner, name) for name in names if hasattr(inner, name)}


def _may_change(wrapper: gym.Wrapper, method: str) -> bool:
    """A subclass of a watching wrapper counts as one, since RL Zoo puts its own in place of ``TimeLimit``."""
    if any(cls.__module__ in _WATCHING_WRAPPERS for cls in type(wrapper).__mro__):
        return False
    return getattr(type(wrapper), method) is not getattr(gym.Wrapper, method)
