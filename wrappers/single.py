"""The bonus as a wrapper of one Gymnasium env."""

import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor

from explore_plugins.adapter.explorers import BonusLike, checked_extrinsic_weight, wrapper_explorer
from explore_plugins.adapter.hindsight import relabelled_rewards
from explore_plugins.data.trees import map_arrays
from explore_plugins.transitions import Transitions

_FLAG = {False: np.array([[False]]), True: np.array([[True]])}


class TaskMonitor(Monitor, RecordConstructorArgs):
    """SB3's ``Monitor``, in a form that ``gym.make(env.spec)`` can rebuild."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        Monitor.__init__(self, env)
        self._cut_lengths: list[int] = []
        self._autoresets = is_wrapped(env, gym.wrappers.Autoreset)

    def step(self, action: Any) -> Any:
        if self._autoresets and self.needs_reset and self.episode_lengths:  # this step is the reset
            self.rewards, self.needs_reset = [], False
            return self.env.step(action)
        return super().step(action)

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        if not self.episode_lengths and len(self.rewards) > 1 and len(self._cut_lengths) < 2:
            self._cut_lengths.append(len(self.rewards))
            if self._cut_lengths == [len(self.rewards)] * 2:
                warnings.warn(
                    "episodes are being cut short from outside ExplorationBonus, so their returns are not "
                    "reported: put TimeLimit beneath the bonus, or pass monitor=False",
                    stacklevel=2,
                )
        return super().reset(**keywords)


class ExplorationBonus(gym.Wrapper, RecordConstructorArgs):
    """Adds a bonus to the reward. ``info`` gains ``extrinsic_reward`` and ``intrinsic_reward``.

    >>> env = ExplorationBonus(gym.make("MountainCar-v0"), "vime")
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[-1]
    {'extrinsic_reward': -1.0, 'intrinsic_reward': 0.0}

    :param bonus: a bonus's name or class, or a ready ``Explorer``
    :param extrinsic_weight: the factor on the task's own reward
    :param monitor: put a ``Monitor`` beneath the bonus unless one is there, so that SB3 reports the
        task's return
    :param keywords: passed to ``Explorer``
    """

    def __init__(
        self,
        env: gym.Env,
        bonus: BonusLike = "vime",
        *,
        extrinsic_weight: float = 1.0,
        monitor: bool = True,
        **keywords: Any,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"ExplorationBonus wraps one gymnasium.Env, not a {type(env).__name__}: use "
                "VectorExplorationBonus for gymnasium.vector, or VecExplorationBonus for an SB3 VecEnv"
            )
        RecordConstructorArgs.__init__(
            self,
            _disable_deepcopy=True,
            bonus=bonus,
            extrinsic_weight=extrinsic_weight,
            monitor=monitor,
            **keywords,
        )
        gym.Wrapper.__init__(self, TaskMonitor(env) if monitor and not is_wrapped(env, Monitor) else env)
        self.extrinsic_weight = checked_extrinsic_weight(extrinsic_weight)
        self.explorer = wrapper_explorer(bonus, env.observation_space, env.action_space, keywords)
        self._obs: Any = None
        self._episode_start = True
        self._autoresets = is_wrapped(env, gym.wrappers.Autoreset)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.explorer._adopt(seed)
        self._episode_start |= self._obs is not None  # a reset that no done announced
        self._obs = _entry(obs, self.explorer.observation_space)
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._obs is None and self._autoresets and not self._episode_start:
            return self._autoreset(action)
        if self._obs is None:
            raise gym.error.ResetNeeded("call reset() before step(), and after each episode's end")
        taken = _entry(action, self.explorer.action_space)
        obs, reward, terminated, truncated, info = self.env.step(action)
        extrinsic = float(reward)
        weighted = self.extrinsic_weight * extrinsic
        previous, successor = self._obs, _entry(obs, self.explorer.observation_space)
        flags = _FLAG[bool(terminated)], _FLAG[bool(truncated)], None, _FLAG[self._episode_start]
        self._obs, self._episode_start = None if terminated or truncated else successor, False
        intrinsic = self.explorer.observe(Transitions(previous, taken, [[weighted]], successor, *flags)).item()
        info = {**info, "extrinsic_reward": extrinsic, "intrinsic_reward": intrinsic}
        return obs, weighted + intrinsic, terminated, truncated, info

    @property
    def compute_reward(self) -> Callable[[Any, Any, Any], Any]:
        """What hindsight replay asks of a goal env. Around any other env, there is no such attribute."""
        own = self.env.get_wrapper_attr("compute_reward")

        def with_bonus(achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
            return relabelled_rewards(own(achieved_goal, desired_goal, info), info, self.extrinsic_weight)

        return with_bonus

    def _autoreset(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Gymnasium's ``Autoreset`` resets in place of the step after an episode's end, which is no transition."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._obs = _entry(obs, self.explorer.observation_space)
        return obs, float(reward), terminated, truncated, {**info, "extrinsic_reward": 0.0, "intrinsic_reward": 0.0}


def _entry(value: Any, space: gym.Space) -> Any:
    """A copy of one observation or action, with leading axes (1, 1)."""
    if type(value) is np.ndarray and value.shape == space.shape:
        return value[None, None].copy()
    if isinstance(space, gym.spaces.Tuple):
        value = tuple(value)
    return map_arrays(lambda leaf: np.array(leaf)[None, None], value)
