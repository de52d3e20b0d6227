"""The replay buffer of a Thompson policy. Saved files name this module and its classes: do not move them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins.posteriors.units import RewardUnits
from explore_plugins.storage.files import check_header, header
from explore_plugins.trees import all_finite, arrays_in, map_arrays

FORMAT_VERSION = 2


class Shared(NamedTuple):
    """Observations that every member sees. They travel once, while the other fields have a row a member."""

    obs: Any
    mask: torch.Tensor | None  # (rows, n, 1); None if every member keeps every transition
    n_transitions: int
    legal: torch.Tensor | None = None  # (n, actions), for successors; all False after a termination


class ThompsonBuffer(ReplayBuffer):
    """Draws a mask for each transition, notes where episodes end, and samples a row for each (member, transition).

    A masked-out row has a target of 0, and the Q-network gives it a value of 0, so it adds nothing to the loss.

    :param n_steps: the length of the returns. The other arguments are those of SB3's ``ReplayBuffer``
    """

    lets_nan_pass = False  # in observations, on their way to a user's extractor that may drop them
    next_legal: np.ndarray | None = None  # each successor's action mask; all False where it was never seen
    # These are the policy's, which lends them before each use. They are not saved here.
    units: RewardUnits | None = None
    n_unrewarded = 0

    def __new__(cls, buffer_size: int = 0, observation_space: Any = None, *args: Any, **keywords: Any) -> Any:
        if isinstance(observation_space, spaces.Dict):
            return super().__new__(DictThompsonBuffer)
        return super().__new__(cls)

    def __init__(self, *args: Any, n_steps: int = 1, optimize_memory_usage: bool = False, **keywords: Any) -> None:
        if optimize_memory_usage:
            raise ValueError("thompson() needs each episode's final observation: drop optimize_memory_usage")
        super().__init__(*args, **keywords)
        self.n_steps = n_steps
        self.added = 0  # steps of the envs
        self.episodes = np.zeros(self.n_envs, int)  # that each env has finished
        self.prepare(1, 1.0, 0.99, 0)

    def prepare(self, members: int, mask_prob: float, gamma: float, seed: int, action_masks: bool = False) -> None:
        """The policy calls this when it is built."""
        self.members = members
        self.mask_prob = mask_prob
        self.gamma = gamma
        self.masks = np.zeros((self.buffer_size, self.n_envs, members), bool)
        self.rng = np.random.default_rng(seed)
        if action_masks:
            self.next_legal = np.zeros((self.buffer_size, self.n_envs, self.action_space.n), bool)  # type: ignore[attr-defined]

    def note_legal_actions(self, legal: np.ndarray, going_on: np.ndarray) -> None:
        """The masks of the envs whose episodes are ``going_on`` from the last transition."""
        assert self.next_legal is not None
        self.next_legal[self.pos - 1, going_on] = legal[going_on]

    def add(
        self, obs: Any, next_obs: Any, action: np.ndarray, reward: np.ndarray, done: np.ndarray, infos: Any
    ) -> None:
        if not self.lets_nan_pass:
            self._require_finite("obs", obs)
            self._require_finite("next_obs", next_obs)
        self._require_finite("reward", reward)
        slot = self.pos
        self.masks[slot] = self.rng.random(self.masks.shape[1:]) < self.mask_prob
        if self.next_legal is not None:
            self.next_legal[slot] = False
        self.added += 1
        self.episodes = self.episodes + (done != 0)
        super().add(obs, next_obs, action, reward, done, infos)
        was_reset = self._was_reset(slot)
        if self.n_steps > 1 and self.size() > 1:
            # A second learn() resets the envs with no done. Mark a time limit there, for returns to stop at.
            broken = was_reset & (self.dones[slot - 1] == 0)
            self.dones[slot - 1, broken] = self.timeouts[slot - 1, broken] = 1
        if self.units is not None:
            self.units.count_step(was_reset, self._terminated(slot, slice(None)))

    def _require_finite(self, name: str, value: Any) -> None:
        for array in arrays_in(value):
            if array.dtype.kind == "f" and not all_finite(array):
                env = np.argwhere(~np.isfinite(array))[0, 0]
                raise ValueError(f"{name} of env {env} at step {self.added} is NaN or infinite")

    def _was_reset(self, slot: int) -> np.ndarray:
        """Which envs' transitions do not go on from the slot before."""
        was_reset = (self.dones[slot - 1] != 0) | (self.added == 1)
        for obs, next_obs in zip(arrays_in(self.observations), arrays_in(self.next_observations), strict=True):
            differs = (obs[slot] != next_obs[slot - 1]) & ~np.isnan(obs[slot])  # a NaN differs even from itself
            was_reset |= differs.reshape(self.n_envs, -1).any(1)
        return was_reset

    def _terminated(self, slots: Any, envs: Any) -> np.ndarray:
        return (self.dones[slots, envs] != 0) & (self.timeouts[slots, envs] == 0)

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> Any:
        first = batch_inds
        envs = np.random.randint(0, self.n_envs, len(batch_inds))
        last, returns, discounts = self._returns(first, envs, env)
        terminated = self._terminated(last, envs)
        keep = np.ones((self.members + self.n_unrewarded, len(first)), bool)
        keep[: self.members] = self.masks[first, envs].T
        legal = None
        if self.next_legal is not None:
            keep &= ~self._lacks_target(last, envs)
            legal = self.to_torch(self.next_legal[last, envs], copy=False)
        elif self.n_unrewarded:
            legal = self.to_torch(~terminated[:, None], copy=False).expand(-1, self.action_space.n)  # type: ignore[attr-defined]
        rewards = returns * keep
        rewards[self.members :] = 0
        mask = None
        if self.mask_prob < 1 or self.next_legal is not None:
            mask = self.to_torch(keep[..., None], copy=False)

        def rows(values: np.ndarray) -> torch.Tensor:
            return self.to_torch(values.reshape(-1, 1), copy=False)

        def shared(store: Any, slots: np.ndarray, legal: torch.Tensor | None = None) -> Any:
            obs = self._normalize_obs(map_arrays(lambda array: array[slots, envs], store), env)
            tensors = map_arrays(lambda array: self.to_torch(array, copy=False), obs)
            return Shared(tensors, mask, self.size() * self.n_envs, legal)

        return ReplayBufferSamples(
            observations=shared(self.observations, first),
            actions=rows(self.actions[first, envs, 0] * keep),
            next_observations=shared(self.next_observations, last, legal),
            dones=rows((terminated | ~keep).astype(np.float32)),
            rewards=rows(rewards),
            discounts=None if discounts is None else rows(discounts * keep),
        )

    def _lacks_target(self, slots: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """At a time limit the env resets before anyone can ask for its action mask."""
        assert self.next_legal is not None
        return ~self._terminated(slots, envs) & ~self.next_legal[slots, envs].any(-1)

    def _returns(
        self, first: np.ndarray, envs: np.ndarray, env: VecNormalize | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The last slot of each return, its discounted reward, and the discount on what follows."""
        if self.n_steps == 1:
            return first, self._in_units(self.rewards[first, envs], env), None
        slots = (first[:, None] + np.arange(self.n_steps)) % self.buffer_size
        stops = (self.dones[slots, envs[:, None]] != 0) | (slots == (self.pos - 1) % self.buffer_size)
        if self.next_legal is not None:
            stops[:, :-1] |= self._lacks_target(slots[:, 1:], envs[:, None])
        stops[:, -1] = True
        ends = stops.argmax(1)
        powers = self.gamma ** np.arange(self.n_steps + 1, dtype=np.float32)
        counts = np.arange(self.n_steps) <= ends[:, None]
        rewards = np.zeros(slots.shape, np.float32)
        rewards[counts] = self._in_units(self.rewards[slots, envs[:, None]][counts], env)
        return (first + ends) % self.buffer_size, (rewards * powers[:-1]).sum(1), powers[ends + 1]

    def _in_units(self, rewards: np.ndarray, env: VecNormalize | None) -> np.ndarray:
        if self.units is None:
            return self._normalize_reward(rewards, env)
        self.units.measure(rewards, self.gamma, self.size() * self.n_envs)
        return self.units.scaled(rewards)

    def __getstate__(self) -> dict[str, Any]:
        content = {name: value for name, value in vars(self).items() if name not in ("units", "n_unrewarded")}
        content["rng"] = self.rng.bit_generator.state  # a generator's own pickle does not open under every NumPy
        return {**header("thompson-buffer", FORMAT_VERSION), "content": content}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_header("the replay buffer", state, "thompson-buffer", FORMAT_VERSION)
        vars(self).update(state["content"], rng=np.random.default_rng())
        self.rng.bit_generator.state = state["content"]["rng"]


class DictThompsonBuffer(ThompsonBuffer, DictReplayBuffer):
    pass
