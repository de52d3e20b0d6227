"""Hooks that give a stock actor-critic a bonus in its actor's objective."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3 import TD3
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.utils import obs_as_tensor

from explore_plugins.adapter.steering import Steering, should_steer
from explore_plugins.data.replay_buffers import stretch_lengths
from explore_plugins.data.spaces import flat_bounds
from explore_plugins.explorer import Explorer
from explore_plugins.trees import map_arrays, to_numpy
from explore_plugins.weights.action_critic import N_STEPS
from explore_plugins.weights.auto import AutoWeight
from explore_plugins.weights.endings import rewards_matter

from .mixing import MixedBuffer
from .owner import running_frame
from .sampling import IdleHook
from .sde import fresh_noise
from .slots import SlotNotes

# The modules whose train() the hooks are written for.
_ALGORITHMS = (
    "stable_baselines3.sac.sac",
    "stable_baselines3.td3.td3",
    "sb3_contrib.tqc.tqc",
    "sb3_contrib.crossq.crossq",
)
_BUFFERS = (ReplayBuffer, NStepReplayBuffer, DictReplayBuffer)
_FIT_EVERY = 50  # transitions
_FIT_ROWS = 768
_SLOPE = 3.0  # in temperatures. A slope of e² holds a policy at the usual target entropy, of −1 for each action


class ActorSteering:
    """Steers one model's actor by one explorer, for as long as the ``learn()`` that built it runs."""

    def __init__(self, model: Any, explorer: Explorer) -> None:
        self.model = model
        self.explorer = explorer
        self.steering = Steering(explorer)
        self.is_in_charge = False  # so that the bonus stays out of the rewards
        self._is_active = False
        self._entropy_cut = 0.0  # the share of the entropy that is kept out of the critic's targets
        self._gradients: tuple[torch.Tensor, torch.Tensor] | None = None  # the task's and the bonus's, of late
        self._handles: list[Any] = []
        if should_steer(explorer) and takes_steering(model) and not _is_steered(model):
            self._bounds = flat_bounds(model.action_space).to(model.device)
            self._attach()
        elif explorer.settings.critic:
            raise ValueError(
                "off-policy, critic=True serves one bonus of a model: 'max-info', or 'auto' where that is 'frontier', "
                "under the default weight, with no encoder or state, and not frozen. Drop critic"
            )

    def follow_explorer(self) -> None:
        """Call before it observes a rollout, since the user may freeze it or set another weight at any time."""
        self.is_in_charge = bool(self._handles) and should_steer(self.explorer)
        self._is_active = False
        self._entropy_cut = 0.0
        weight = self.explorer.weighting.weight
        if isinstance(weight, AutoWeight):
            weight.steers = self.is_in_charge

    def prepare(self, notes: SlotNotes, rewards: list[np.ndarray]) -> None:
        """Call before the algorithm trains, with the rewards of each step that the explorer has just observed."""
        if not self.is_in_charge:
            return
        model = self.model
        level = self.steering.weight.fade_factor
        self._report(np.array(rewards))
        if not level or model.num_timesteps <= model.learning_starts:
            return
        self._is_active = self.explorer.scorer.bonus.ready
        if self._is_active or not _has_paid(notes.buffer):
            self._entropy_cut = min(level, 1.0)
        if self._is_active:
            before = model.num_timesteps - len(rewards) * model.n_envs
            due = model.num_timesteps // _FIT_EVERY - before // _FIT_EVERY
            for _ in range(min(due, len(rewards))):  # so that the cost of a step does not grow with the envs
                self._fit(notes)

    def detach(self) -> None:
        for handle in self._handles:
            handle.remove()

    def _attach(self) -> None:
        model = self.model
        if isinstance(model, TD3):  # whose actor's loss calls no module of the critic as a whole
            self._handles.append(model.actor.register_forward_hook(_TrainingHook(self._after_actor)))
            return
        bootstrap = getattr(model, "critic_target", model.critic)  # CrossQ has no target
        self._handles.append(model.critic.register_forward_pre_hook(_TrainingHook(self._before_critic)))
        self._handles.append(bootstrap.register_forward_hook(_TrainingHook(self._after_bootstrap)))

    def _report(self, rewards: np.ndarray) -> None:
        if self._gradients is None:
            self.explorer.diagnostics.note_signal(rewards, np.zeros(rewards.shape))
            return
        task, bonus = to_numpy(self._gradients)
        if self.steering.weight.has_nothing_to_teach:  # so it is outweighed on purpose
            task = np.zeros(task.shape)
        self.explorer.diagnostics.note_signal(task, bonus)
        if not self.steering.weight.fade_factor:
            self._gradients = None

    @torch.no_grad()
    def _fit(self, notes: SlotNotes) -> None:
        buffer = notes.buffer
        context = self.explorer.scorer.context
        slots = torch.randint(buffer.size(), (_FIT_ROWS,), generator=context.generator).numpy()
        envs = torch.randint(buffer.n_envs, (_FIT_ROWS,), generator=context.generator).numpy()
        lengths = stretch_lengths(buffer, slots, envs, N_STEPS)
        last = notes.transitions((slots + lengths - 1) % buffer.buffer_size, envs)
        next_actions = self._act(map_arrays(lambda rows: rows[:, 0], last.next_obs))
        self.steering.learn(notes.transitions(slots, envs), last, next_actions, lengths)

    def _act(self, obs: Any) -> torch.Tensor:
        model = self.model
        if normalizer := model.get_vec_normalize_env():
            obs = normalizer.normalize_obs(obs)
        with fresh_noise(model, _FIT_ROWS):
            return self._unscaled(model.actor(obs_as_tensor(obs, model.device)))

    def _before_critic(self, inputs: tuple[Any, torch.Tensor]) -> Any:
        obs, action = inputs
        return obs, self._steered(obs, action)

    def _after_actor(self, inputs: tuple[Any], action: torch.Tensor) -> torch.Tensor:
        return self._steered(inputs[0], action)

    def _steered(self, obs: Any, action: torch.Tensor) -> torch.Tensor:
        """The same actions. If they are the actor's own, the gradient that comes back to them gains the bonus's."""
        if not (self._is_active and action.requires_grad):
            return action
        own = action.detach().requires_grad_()
        [bonus] = torch.autograd.grad(self.steering.value(self._raw(obs), self._unscaled(own)).sum(), own)
        action = action.view_as(action)  # which the entropy's gradient does not pass through
        action.register_hook(partial(self._add_gradient, bonus))
        return action

    def _add_gradient(self, bonus: torch.Tensor, loss_gradient: torch.Tensor) -> torch.Tensor:
        rows = len(bonus)
        task = -rows * loss_gradient  # since the loss is the mean of −Q
        weighted = self.steering.factor(task, bonus, self._least_slope()) * bonus
        self._gradients = task, weighted
        return loss_gradient - weighted / rows

    def _after_bootstrap(self, inputs: tuple[Any, torch.Tensor], values: Any) -> Any:
        """Add to the next states' values what the algorithm is about to take off for the policy's log-probability.

        The first temperature is 1 whatever the rewards' units. Its entropy stays in the values for thousands of
        updates, in which a goal that ends the episode looks like a loss.
        """
        _, actions = inputs
        if not self._entropy_cut or actions.requires_grad:
            return None
        distribution = self.model.actor.action_dist
        count = len(distribution.distribution.loc)
        with torch.no_grad():
            if self.model.use_sde:
                log_prob = distribution.log_prob(actions[-count:])
            else:
                log_prob = distribution.log_prob(actions[-count:], distribution.gaussian_actions)
        shift = self._entropy_cut * self._temperature() * log_prob
        shift = torch.nn.functional.pad(shift, (len(actions) - count, 0))  # CrossQ's first rows are the replayed steps
        return map_arrays(lambda each: each + shift.view(-1, *[1] * (each.ndim - 1)), values)

    def _least_slope(self) -> torch.Tensor | float:
        """One that is felt against the entropy, whose temperature takes thousands of updates to come down.

        It leaves the entropy above its target, or the temperature and the slope would raise each other without end.
        """
        if isinstance(self.model, TD3):
            return 0.0
        actions = self._bounds.shape[1]
        for_target = math.exp(-1 - self.model.target_entropy / actions)
        return _SLOPE * for_target * self._temperature() * actions**0.5

    def _temperature(self) -> torch.Tensor:
        model = self.model
        if model.ent_coef_optimizer is None:
            return model.ent_coef_tensor
        return model.log_ent_coef.detach().exp()[0]

    def _raw(self, obs: Any) -> Any:
        normalizer = self.model.get_vec_normalize_env()
        if normalizer is None:
            return obs
        return normalizer.unnormalize_obs(to_numpy(obs))

    def _unscaled(self, action: torch.Tensor) -> torch.Tensor:
        low, high = self._bounds
        return low + (high - low) * (action + 1) / 2


def takes_steering(model: Any) -> bool:
    return type(model).train.__module__ in _ALGORITHMS and type(MixedBuffer.real_buffer(model)) in _BUFFERS


def _is_steered(model: Any) -> bool:
    """A second bonus would mistake the first one's gradient for the task's."""
    hooks = [*model.actor._forward_hooks.values(), *model.critic._forward_pre_hooks.values()]
    return any(isinstance(hook, _TrainingHook) and hook.is_current for hook in hooks)


def _has_paid(buffer: ReplayBuffer) -> bool:
    """Whether the task may have something to teach, which the weight cannot tell until its first update."""
    stored = slice(buffer.size())
    return rewards_matter(buffer.rewards[stored], buffer.dones[stored] > buffer.timeouts[stored])


class _TrainingHook:
    """Acts only inside ``train()``, under the ``learn()`` that attached it.

    So one that an exception has left behind does nothing, and a copy of the policy gets none.
    """

    def __init__(self, act: Callable[..., Any]) -> None:
        self._act = act
        self._learn = running_frame("learn")

    @property
    def is_current(self) -> bool:
        return running_frame("learn") is self._learn

    def __call__(self, module: torch.nn.Module, *arguments: Any) -> Any:
        asker = running_frame("train", "step", "learn")  # an optimizer's step may run the hooks of others
        if asker and asker.f_code.co_name == "train" and self.is_current:
            return self._act(*arguments)
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return IdleHook, ()
