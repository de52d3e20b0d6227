"""A Thompson policy's dealings with the DQN that trains it."""

import inspect
import warnings
from typing import Any

import numpy as np
from stable_baselines3 import DQN

from explore_plugins.posteriors.base import Posterior
from explore_plugins.posteriors.units import RewardUnits

from ..thompson_buffer import ThompsonBuffer
from .owner import Owner

_EPSILON = (
    "ε-greedy is on beside the Thompson policy, and breaks its episodes up: set exploration_initial_eps and "
    "exploration_final_eps to 0. RL Zoo's -optimize samples ε, and also replaces the posterior's options with defaults"
)
_LEARNING_RATE = 1e-3
_BATCH_SIZE = 128
_TARGET_UPDATE_INTERVAL = 16  # steps. News of an untried action travels back by one step with each update


class Training:
    """Checks that the algorithm suits the policy, and follows its episodes, of which SB3 tells a policy nothing."""

    def __init__(self, action_masks: bool) -> None:
        self.owner = Owner()
        self.action_masks = action_masks
        self.units: RewardUnits | None = None
        self._episodes = np.zeros(1, int)  # as of the last training action
        self._last_reset: np.ndarray | None = None
        self._added = -1  # the buffer's count then
        self._acted = False  # since the last gradient step
        self._trained_at = 0  # the algorithm's step then
        if self.algorithm is not None and not isinstance(self.algorithm, DQN):
            other = type(self.algorithm)
            raise TypeError(
                f"thompson() serves DQN, not {other.__name__} of {other.__module__.partition('.')[0]}: "
                "use Stable-Baselines3's DQN, or BonusCallback"
            )

    @property
    def algorithm(self) -> Any:
        return self.owner.algorithm

    def tune_dqn(self) -> None:
        """Replace the settings that the user left to DQN, whose defaults are for millions of Atari frames."""
        algorithm = self.algorithm
        defaults = inspect.signature(DQN).parameters

        def was_left(name: str) -> bool:
            # An equal number that the user wrote is another object, except for a small integer. So each of
            # those is replaced only along with a setting that can be told.
            return getattr(algorithm, name) is defaults[name].default

        if was_left("learning_rate"):
            algorithm.learning_rate = _LEARNING_RATE
            algorithm._setup_lr_schedule()
            if was_left("batch_size"):
                algorithm.batch_size = _BATCH_SIZE
        if was_left("target_update_interval"):
            algorithm.target_update_interval = max(_TARGET_UPDATE_INTERVAL, algorithm.n_envs)
            if was_left("train_freq") and was_left("gradient_steps"):
                algorithm.gradient_steps = algorithm.n_envs  # as many for each transition as one env gets

    def prepare(self, posterior: Posterior, seed: int, lets_nan_pass: bool) -> None:
        """Refuse settings that cannot work, and fit the replay buffer to the posterior."""
        algorithm = self.algorithm
        if self._has_epsilon:
            warnings.warn(_EPSILON, stacklevel=3)
        if algorithm.n_steps > 1:
            raise ValueError("DQN ignores its n_steps here: write thompson(..., n_steps=n) instead")
        env_has_masks = algorithm.env is not None and algorithm.env.has_attr("action_masks")
        if self.action_masks:
            if "legal" not in inspect.signature(posterior.next_values).parameters:
                name = type(posterior).__name__
                raise TypeError(f"for action masks, {name}.next_values must take the argument legal")
            if algorithm.learning_starts or self._has_epsilon:
                raise ValueError(
                    "DQN's random actions ignore action masks: set learning_starts and both values of ε to 0"
                )
            if algorithm.env is not None and not env_has_masks:
                raise ValueError("action_masks=True needs an env with an action_masks() method, which this one lacks")
        elif env_has_masks:
            warnings.warn(
                "the env has action_masks(), which thompson() obeys only with action_masks=True", stacklevel=3
            )
        self._buffer.prepare(posterior.n_members, posterior.mask_prob, algorithm.gamma, seed, self.action_masks)
        self._buffer.lets_nan_pass = lets_nan_pass
        self._check_buffer(posterior)

    def before_action(self, posterior: Posterior) -> np.ndarray:
        """Returns which envs have begun an episode since the last training action."""
        self._check_buffer(posterior)
        # Off-policy, SB3 replaces this array only when a learn() resets the envs.
        latest_reset = self.algorithm._last_episode_starts
        episodes = self._buffer.episodes
        starting = (episodes != self._episodes) | (latest_reset is not self._last_reset)
        self._episodes = episodes
        self._last_reset = latest_reset
        self._acted = True
        return starting

    def last_rewards(self) -> np.ndarray:
        """The task's own, for each env's last action."""
        buffer = self._buffer
        return buffer.rewards[buffer.pos - 1]

    def legal_actions(self, starting: np.ndarray) -> np.ndarray:
        """The envs' masks, which are also those of the last transition's successors."""
        buffer = self._buffer
        envs = self.algorithm.env
        legal = checked_masks(envs.env_method("action_masks"), envs.num_envs, envs.action_space.n)
        if self._added >= 0 and buffer.added == self._added + 1:  # and not after loading, which resets the envs
            buffer.note_legal_actions(legal, ~starting)
        self._added = buffer.added
        return legal

    def before_gradient_steps(self, posterior: Posterior) -> None:
        """Since the last ones, the algorithm must have asked the policy for its actions."""
        algorithm = self.algorithm
        if algorithm is None:
            raise ValueError("this policy belongs to no DQN: to train it, load its state_dict into a model's policy")
        self._check_buffer(posterior)
        collected = algorithm.learning_starts < self._trained_at < algorithm.num_timesteps
        if collected and not (self._acted or self._has_epsilon):
            raise ValueError(
                f"{type(algorithm).__name__} chose its actions without the Thompson policy's sampled Q-functions: "
                "its predict() must call policy.predict(observation, deterministic=False)"
            )
        self._acted = False
        self._trained_at = algorithm.num_timesteps

    def _check_buffer(self, posterior: Posterior) -> None:
        """``load_replay_buffer`` can put any in its place, at any time."""
        algorithm = self.algorithm
        buffer = self._buffer
        theirs = buffer.members, buffer.mask_prob, buffer.n_steps
        ours = posterior.n_members, posterior.mask_prob, algorithm.replay_buffer_kwargs.get("n_steps", 1)
        if theirs != ours:
            raise ValueError(f"the replay buffer has (members, mask_prob, n_steps) = {theirs}, and the model {ours}")
        if buffer.n_envs != algorithm.n_envs:
            raise ValueError(f"the replay buffer is of {buffer.n_envs} envs, and the model has {algorithm.n_envs}")
        if (buffer.next_legal is not None) != self.action_masks:
            raise ValueError("of the replay buffer and the model, only one was made with action_masks=True")
        buffer.gamma = algorithm.gamma
        buffer.units = self.units
        buffer.n_unrewarded = posterior.n_unrewarded

    @property
    def _buffer(self) -> ThompsonBuffer:
        buffer = self.algorithm.replay_buffer
        if not isinstance(buffer, ThompsonBuffer):
            raise TypeError(
                f"a Thompson policy cannot train from a {type(buffer).__name__}: pass DQN every keyword "
                "that thompson() returns, and load only a replay buffer that such a model saved"
            )
        return buffer

    @property
    def _has_epsilon(self) -> bool:
        return bool(self.algorithm.exploration_initial_eps or self.algorithm.exploration_final_eps)


def checked_masks(masks: Any, rows: int, actions: int) -> np.ndarray:
    """As (rows, actions) booleans. By SB3-Contrib's convention, True is legal."""
    legal = np.atleast_2d(np.asarray(masks, bool))
    if legal.shape != (rows, actions):
        raise ValueError(f"{rows} action mask(s) of {actions} values were expected, not the shape {legal.shape}")
    if not legal.any(1).all():
        raise ValueError(f"the action mask of env {legal.any(1).argmin()} allows no action")
    return legal
