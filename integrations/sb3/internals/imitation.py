"""Showing a lesson's episodes to a stock algorithm: by a loss of ours, and off-policy in each batch too."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from explore_plugins.data.spaces import flat_bounds
from explore_plugins.go_explore.demonstrations import Demonstration, with_other_noise
from explore_plugins.go_explore.lesson import Lesson
from explore_plugins.go_explore.teacher import Teacher
from explore_plugins.transitions import Transitions
from explore_plugins.trees import join_arrays, map_arrays

from ..thompson_buffer import ThompsonBuffer
from .learner_view import LearnerView
from .mixing import ImaginedRows, MixedBuffer


class _Effort(NamedTuple):
    first_updates: int  # of a lesson
    learning_rate: float
    rows: int  # of a batch, from the lesson
    look_ahead: float  # of the lesson, beyond where practice begins. On-policy, the rest is left to the algorithm
    gradient_ratio: float  # of imitation to an off-policy actor's own loss, whose critic is at first mere noise


_PLAIN = _Effort(600, 1e-3, 64, 0.2, 4.0)
_CORRECTED = _Effort(1_000, 3e-3, 128, 1.0, 32.0)  # since corrections, unlike one path, are not soon learned by heart
_REFRESH_STEPS = 2_048  # after which the episodes are normalised again, and the latest successes join them
_OTHER_ROWS = 128  # from the user's other demonstrations and the agent's successes
_NOISY_COPIES = 16
_SHARPNESS = 2.0  # a search's actions average out to a timid drift, which the policy follows this much more firmly
_JITTER = 1.5  # of a step's usual change, added to a search's states, lest the policy learn each random step
_STEPS_AN_UPDATE = 40  # of the envs, on-policy
_REPLAYED_SHARE = 0.5  # of an off-policy batch
_INSIDE = 0.9  # a squashed action reaches its bound only with no entropy left, so it aims at this share of it
_MOST_NOISE = 0.35  # of SAC's actions before squashing. Left to SAC, it stays wide until the critic has learned
_WAY_OUT = "pass imitation=False, for restarts alone"


class Imitation:
    """What on-policy and off-policy imitation share."""

    def __init__(self, model: Any, seed: int) -> None:
        self.model = model
        self.view = LearnerView(model.env)
        self.rng = np.random.default_rng([seed, 3, model.num_timesteps])  # so that each loading draws other rows
        self.lesson: Lesson | None = None
        self._effort = _PLAIN
        self._refresh_at = 0

    def before_rollout(self, teacher: Teacher) -> None:
        self.stop()
        lesson, demonstration = self.subject(teacher)
        is_new = lesson is not self.lesson
        self.lesson = lesson
        if lesson is None or demonstration is None:
            return
        if not lesson.was_shown:
            self.view.expect(demonstration.observations)
        if is_new or self.model.num_timesteps >= self._refresh_at:
            self._refresh_at = self.model.num_timesteps + _REFRESH_STEPS
            self.take(demonstration, [*teacher.examples, *teacher.successes])
        self.train(lesson, is_new)
        lesson.was_shown = True

    def subject(self, teacher: Teacher) -> tuple[Lesson | None, Demonstration | None]:
        if teacher.learned and teacher.shaky_lesson:
            return teacher.learned
        return teacher.lesson, teacher.demonstration

    def copies(self, demonstration: Demonstration, constants: bool) -> list[Demonstration]:
        if demonstration.noise is None:
            return [demonstration]
        return [with_other_noise(demonstration, self.rng, constants) for _ in range(_NOISY_COPIES)]

    def take(self, demonstration: Demonstration, others: Sequence[Demonstration]) -> None:
        if demonstration.corrections:
            self._effort = _CORRECTED
            copies = [with_other_noise(copy, self.rng, constants=True) for copy in demonstration.corrected()]
        else:
            self._effort = _PLAIN
            copies = self.copies(demonstration, constants=True)
        self._copies = len(copies)
        self._is_random = demonstration.is_random
        self._steps = self.transitions([*copies, *others], normalized=True)
        lesson = self.transitions([demonstration], normalized=True)
        self._jitter = join_arrays(_usual_change, [lesson.obs, lesson.next_obs])

    def train(self, lesson: Lesson, is_new: bool) -> None:
        raise NotImplementedError

    def loss(self, obs: Any, actions: torch.Tensor, sharpness: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def after_rollout(self) -> None:
        """The algorithm is about to train."""

    def stop(self) -> None:
        """It has finished."""

    def transitions(self, episodes: Sequence[Demonstration], normalized: bool) -> Transitions:
        parts = []
        for episode in episodes:
            observations = self.view.observed(episode.observations, normalized)
            is_last = np.arange(len(episode)) == len(episode) - 1
            obs = map_arrays(lambda rows: rows[:-1], observations)
            next_obs = map_arrays(lambda rows: rows[1:], observations)
            terminated = is_last & episode.terminated
            parts.append(Transitions(obs, episode.actions, episode.rewards, next_obs, terminated, is_last ^ terminated))
        return Transitions.concatenate(parts)

    def new_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.model.policy.parameters(), self._effort.learning_rate, fused=True)

    def descend(self, optimizer: torch.optim.Optimizer, updates: int, shown_steps: int) -> None:
        for _ in range(updates):
            optimizer.zero_grad()
            self.sampled_loss(shown_steps).backward()
            optimizer.step()
        optimizer.zero_grad()

    def sampled_loss(self, shown_steps: int) -> torch.Tensor:
        """On some of the lesson's first steps, and some of the other episodes'."""
        assert self.lesson
        length = self.lesson.length
        rows = self.rng.integers(shown_steps, size=self._effort.rows)
        rows += length * self.rng.integers(self._copies, size=self._effort.rows)
        total = len(self._steps.reward)
        if total > length * self._copies:
            rows = np.append(rows, self.rng.integers(length * self._copies, total, _OTHER_ROWS))
        policy = self.model.policy
        obs = map_arrays(lambda array: array[rows], self._steps.obs)
        sharpness = torch.ones(len(rows), 1, device=policy.device)
        if self._is_random:
            sharpness[: self._effort.rows] = _SHARPNESS
            join_arrays(self._shake, [obs, self._jitter])
        actions = self._steps.action[rows]
        if policy.squash_output:
            actions = policy.scale_action(actions)
        return self.loss(policy.obs_to_tensor(obs)[0], torch.as_tensor(actions, device=policy.device), sharpness)

    def _shake(self, pair: Sequence[np.ndarray]) -> None:
        rows, usual_change = pair
        if usual_change.any():
            rows[: self._effort.rows] += (
                _JITTER * usual_change * self.rng.standard_normal(rows[: self._effort.rows].shape)
            )


class OnPolicyImitation(Imitation):
    """Raises the episodes' likelihood before each rollout, so that the rollout is still the policy's own."""

    def __init__(self, model: Any, seed: int) -> None:
        policy = model.policy
        if not isinstance(policy, torch.nn.Module) or hasattr(policy, "lstm_actor"):
            raise TypeError(
                f"Go-Explore imitates with a feed-forward torch policy, not {type(model).__name__}'s: {_WAY_OUT}"
            )
        super().__init__(model, seed)
        self._owed = 0.0  # updates

    def train(self, lesson: Lesson, is_new: bool) -> None:
        if is_new:
            self._optimizer = self.new_optimizer()
        if not lesson.was_shown:
            self.descend(self._optimizer, self._effort.first_updates, lesson.length)
            return
        self._owed += lesson.support * self.model.n_steps * self.model.n_envs / _STEPS_AN_UPDATE
        shown_steps = min(int(lesson.start + self._effort.look_ahead * lesson.length) + 5, lesson.length)
        self.descend(self._optimizer, int(self._owed), shown_steps)
        self._owed %= 1

    def loss(self, obs: Any, actions: torch.Tensor, sharpness: torch.Tensor) -> torch.Tensor:
        space = self.model.action_space
        chances = self.model.policy.get_distribution(obs)
        if isinstance(space, spaces.Discrete):
            return torch.nn.functional.cross_entropy(chances.distribution.logits / sharpness, actions.long())
        actions = actions.flatten(1).float()
        if self.model.policy.squash_output:
            return -chances.log_prob(_INSIDE * actions).mean()
        if not isinstance(space, spaces.Box):
            return -chances.log_prob(actions).mean()
        low, high = flat_bounds(space).to(actions.device)
        centre = (low + high) / 2
        mean = centre + (chances.distribution.mean - centre) / sharpness
        is_clipped = ((actions >= high) & (mean > high)) | ((actions <= low) & (mean < low))
        actions = torch.where(is_clipped, mean.detach(), actions)  # since a mean beyond the bound gives that action
        return -torch.distributions.Normal(mean, chances.distribution.stddev).log_prob(actions).sum(1).mean()


class OffPolicyImitation(Imitation):
    """Fills half of each batch from the episodes. A torch actor's gradient also gains that of its distance from them.

    That is sized by the actor's own, so it has no units. It leads the actor while the critic is still wrong.
    """

    def __init__(self, model: Any, seed: int) -> None:
        buffer = MixedBuffer.real_buffer(model)
        if not isinstance(buffer, ReplayBuffer) or isinstance(buffer, ThompsonBuffer):
            raise TypeError(f"Go-Explore cannot add episodes to the batches of a {type(buffer).__name__}: {_WAY_OUT}")
        super().__init__(model, seed)
        self._has_actor = isinstance(getattr(model, "actor", None), torch.nn.Module)
        self._has_own_noise = self._has_actor and hasattr(model.actor, "action_dist") and not model.use_sde
        self._hook: Any = None

    def subject(self, teacher: Teacher) -> tuple[Lesson | None, Demonstration | None]:
        """A policy masters a lesson long before the critic, and would follow that astray. So it is weaned slowly."""
        if teacher.lesson is None and teacher.learned and not teacher.learned[0].is_weaned:
            return teacher.learned
        return super().subject(teacher)

    def take(self, demonstration: Demonstration, others: Sequence[Demonstration]) -> None:
        if self._has_actor:
            super().take(demonstration, others)
            self._deflate_critic(demonstration)
        episodes = [*self.copies(demonstration, constants=False), *others]
        self._rows = ImaginedRows(self.model, self.transitions(episodes, normalized=False)[:, None])

    def train(self, lesson: Lesson, is_new: bool) -> None:
        if self._has_actor and not lesson.was_shown:
            self.descend(self.new_optimizer(), self._effort.first_updates, lesson.length)

    def loss(self, obs: Any, actions: torch.Tensor, sharpness: torch.Tensor) -> torch.Tensor:
        own = self.model.policy._predict(obs, deterministic=True)
        softened = torch.where(sharpness > 1, torch.atanh(0.999 * own) / sharpness, own / _INSIDE)
        distance = (softened - actions.flatten(1)).square().mean()
        if not self._has_own_noise:
            return distance
        log_std = self.model.actor.action_dist.distribution.stddev.log()
        return distance + (log_std - math.log(_MOST_NOISE)).clamp(min=0).square().mean()

    def after_rollout(self) -> None:
        if self.lesson is None:
            return
        MixedBuffer(self.model, self._rows, _REPLAYED_SHARE * self.lesson.support)
        if self._has_actor:
            self._hook = self.model.actor.optimizer.register_step_pre_hook(self._add_gradient)

    def stop(self) -> None:
        MixedBuffer.remove(self.model)
        if self._hook:
            self._hook.remove()
            self._hook = None

    @torch.no_grad()
    def _deflate_critic(self, demonstration: Demonstration) -> None:
        """Lower every value by as much as that of the lesson's first step exceeds its discounted return.

        SAC's first entropy bonuses stay in its values for thousands of updates, and make a goal look like a loss.
        """
        assert self.lesson
        if not demonstration.terminated or self.lesson.is_learned:  # so a value may rightly exceed that return
            return
        model = self.model
        rewards = demonstration.rewards
        if normalizer := model.get_vec_normalize_env():
            rewards = normalizer.normalize_reward(rewards)
        worth = float(rewards @ model.gamma ** np.arange(len(rewards)))
        obs, _ = model.policy.obs_to_tensor(
            map_arrays(lambda rows: rows[:1], self.view.observed(demonstration.observations))
        )
        action = torch.as_tensor(model.policy.scale_action(demonstration.actions[:1]), device=model.device)
        values = model.critic(obs, action.flatten(1).float())
        excess = float(torch.stack(tuple(values)).mean()) - worth
        if excess <= 0:
            return
        for critic in (model.critic, getattr(model, "critic_target", None)):
            for network in critic.q_networks if critic else ():
                network[-1].bias -= excess

    def _add_gradient(self, *_: Any) -> None:
        if self.lesson is None or not isinstance(self.model.replay_buffer, MixedBuffer):  # training was interrupted
            return
        parameters = [each for each in self.model.actor.parameters() if each.grad is not None]
        gradients = torch.autograd.grad(self.sampled_loss(self.lesson.length), parameters, materialize_grads=True)
        own_size = torch.nn.utils.get_total_norm([each.grad for each in parameters])
        ratio = self._effort.gradient_ratio * self.lesson.support
        factor = ratio * own_size / torch.nn.utils.get_total_norm(gradients).clamp(min=1e-12)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad.addcmul_(gradient, factor)


def _usual_change(pair: Sequence[np.ndarray]) -> np.ndarray:
    """Of each feature in a step. It is 0 for images and codes."""
    obs, next_obs = pair
    if obs.ndim != 2 or obs.dtype.kind != "f" or np.isin(obs, (0, 1)).all():
        return np.zeros(1)
    return (next_obs - obs).std(0)


def imitation_for(model: BaseAlgorithm, seed: int) -> Imitation:
    if isinstance(model, OffPolicyAlgorithm):
        return OffPolicyImitation(model, seed)
    return OnPolicyImitation(model, seed)
