"""The bonus as a wrapper of a ``gymnasium.vector`` env."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from explore_plugins.adapter.chosen_state import ChosenStates, of_env, stacked
from explore_plugins.adapter.explorers import BonusLike, checked_extrinsic_weight
from explore_plugins.adapter.final_obs import NextObservations, autoreset_mode_of
from explore_plugins.adapter.lives import Lives
from explore_plugins.adapter.wrapping import check_monitors, wrapper_explorer
from explore_plugins.transitions import Transitions
from explore_plugins.trees import copied, device_of, to_numpy


class VectorExplorationBonus(VectorWrapper):
    """Adds one shared bonus to every env's reward, in any autoreset mode, on NumPy arrays or tensors.

    ``info`` gains ``extrinsic_reward`` and ``intrinsic_reward``. Put ``RecordEpisodeStatistics`` beneath
    this wrapper, so that it counts the task's return.

    >>> envs = VectorExplorationBonus(gym.make_vec("MountainCar-v0", 2))
    >>> _ = envs.reset(seed=0)
    >>> *_, info = envs.step(np.array([0, 2]))
    >>> info["extrinsic_reward"].tolist()
    [-1.0, -1.0]

    :param env: the envs to wrap
    :param bonus: a bonus's name or class, or a ready ``Explorer``
    :param extrinsic_weight: the factor on the task's own reward
    :param keywords: passed to ``Explorer``
    """

    def __init__(
        self, env: VectorEnv, bonus: BonusLike = "auto", *, extrinsic_weight: float = 1.0, **keywords: Any
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise TypeError(
                f"VectorExplorationBonus wraps a gymnasium.vector.VectorEnv, not a {type(env).__name__}: use "
                "ExplorationBonus for one env, or VecExplorationBonus for an SB3 VecEnv"
            )
        super().__init__(env)
        self._mode = autoreset_mode_of(env)
        self.extrinsic_weight = checked_extrinsic_weight(extrinsic_weight)
        self.explorer = wrapper_explorer(bonus, env.single_observation_space, env.single_action_space, keywords)
        self._next_observations = NextObservations()
        self._states = ChosenStates.of(self.explorer)
        self._lives = Lives()
        self._obs: Any = None
        self._episode_start = np.ones(self.num_envs, bool)
        self._ended = np.zeros(self.num_envs, bool)
        self._awaiting_reset = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        check_monitors(self.explorer, has_inner=False, allows_outer=False)
        mask = to_numpy((options or {}).get("reset_mask", slice(None)))  # read first: the env removes it
        obs, info = self.env.reset(seed=seed, options=options)
        self.explorer.adopt(next((one for one in np.ravel(seed) if one is not None), None))
        self._obs = copied(self._watched(obs))
        if self._states:
            observations = list(iterate(self.observation_space, obs))
            for env in np.arange(self.num_envs)[mask].tolist():
                self._states.reset(env, observations[env], _info_of(env, info))
        self._episode_start[mask] |= ~self._ended[mask]  # the resets that no done announced
        self._awaiting_reset[mask] = False
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._obs is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        taken = copied(actions)
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        is_terminal, is_cut = (np.asarray(to_numpy(flags), bool) for flags in (terminated, truncated))
        only_a_life, restarted = self._lives.step(info, is_terminal & ~is_cut)
        is_terminal = is_terminal & ~only_a_life
        done = is_terminal | is_cut
        if self._mode is AutoresetMode.NEXT_STEP:  # so this step was the reset
            self._awaiting_reset |= restarted
        self._episode_start |= restarted
        finals = {}
        if self._mode is AutoresetMode.SAME_STEP:
            finals = {env: _final_obs(env, info) for env in np.flatnonzero(done | only_a_life).tolist()}
        if self._states:
            before, after = self._step_states(self._states, obs, info, finals)
            lacking = np.array([env in finals and finals[env] is None for env in range(self.num_envs)])
        else:
            before, after = self._obs, self._next_observations(self._obs, self._watched(obs), finals)
            lacking = self._next_observations.lacking
        weighted = self.extrinsic_weight * rewards
        step = Transitions(
            obs=before,
            action=taken,
            reward=weighted,
            next_obs=after,
            terminated=is_terminal,
            truncated=is_cut,
            valid=~self._awaiting_reset,
            episode_start=self._episode_start,
            lacks_next_obs=lacking,
        )
        self._obs = copied(self._watched(obs))
        self._episode_start = self._episode_start & self._awaiting_reset  # for the first step that is real
        self._ended = done | (self._ended & self._awaiting_reset)
        self._awaiting_reset = done & (self._mode is not AutoresetMode.SAME_STEP)
        intrinsic = self.explorer.observe(step[None])[0]
        device = device_of(rewards)
        if device is None:
            intrinsic = to_numpy(intrinsic)
        else:
            intrinsic = torch.as_tensor(intrinsic, device=device)
        info = {
            **info,
            "extrinsic_reward": copied(rewards),
            "_extrinsic_reward": np.ones(self.num_envs, bool),
            "intrinsic_reward": intrinsic,
            "_intrinsic_reward": np.ones(self.num_envs, bool),
        }
        return obs, weighted + intrinsic, terminated, truncated, info

    def _step_states(self, states: ChosenStates, obs: Any, info: Any, finals: dict[int, Any]) -> tuple[Any, Any]:
        steps = []
        for env, own_obs in enumerate(iterate(self.observation_space, obs)):
            own_info = _info_of(env, info)
            if env in finals and finals[env] is None:
                steps.append(states.stay(env))
            elif env in finals:
                steps.append(states.step(env, finals[env], own_info.get("final_info", {})))
            elif self._awaiting_reset[env]:  # which is no transition
                steps.append((states.blank, states.blank))
            else:
                steps.append(states.step(env, own_obs, own_info))
            if env in finals or self._awaiting_reset[env]:
                states.reset(env, own_obs, own_info)
        return stacked(steps)

    def _watched(self, obs: Any) -> Any:
        """The parts that count. The others, such as MiniGrid's mission, need not even be arrays."""
        if self._states:
            return {}
        keys = self.explorer.settings.obs_keys
        return obs if keys is None else {key: obs[key] for key in keys}


def _final_obs(env: int, info: dict[str, Any]) -> Any:
    """Gymnasium keeps each env's apart, and simulators keep a batch like the observations, or none at all."""
    return of_env(info.get("final_obs", info.get("final_observation")), env)


def _info_of(env: int, info: dict[str, Any]) -> dict[str, Any]:
    """A vector env's info holds an array for each key, and under ``_key`` which envs gave one."""
    own = {}
    for key, value in info.items():
        is_mask = key.startswith("_") and key[1:] in info
        if is_mask or (f"_{key}" in info and not info[f"_{key}"][env]):
            continue
        if isinstance(value, dict):
            own[key] = _info_of(env, value)
        elif np.ndim(value):
            own[key] = value[env]
        else:
            own[key] = value
    return own
