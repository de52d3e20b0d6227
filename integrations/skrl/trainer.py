"""The bonus in an skrl trainer, by a stand-in for its agent."""

import math
from typing import Any

import torch
from skrl.agents.torch import Agent
from skrl.trainers.torch import Trainer

from explore_plugins.adapter.batched import BatchedBonus
from explore_plugins.adapter.explorers import BonusLike
from explore_plugins.adapter.stand_in import StandIn, standing_in
from explore_plugins.explorer import Explorer
from explore_plugins.options import checked

from .layout import Layout
from .rollout import bonus_in_update

_MODULE = "bonus"  # its name among the agent's checkpoint modules


def add_bonus(trainer: Trainer, bonus: BonusLike = "auto", *, use_states: bool = False, **keywords: Any) -> Explorer:
    """Add a bonus to what a trainer's agent learns from, and return its explorer.

    Under an agent that estimates advantages, such as PPO, the bonus by default has a critic of its own. Under any
    other it is stored with each reward. The logged reward stays the task's. The agent's checkpoints hold the bonus,
    so call this before ``agent.load``. An agent that had a bonus under an earlier trainer goes on with it.

    :param trainer: a trainer of one torch agent
    :param bonus: a bonus's name or class, or a ready ``Explorer``
    :param use_states: whether the bonus sees the env's privileged states, in place of its observations
    :param keywords: ``extrinsic_weight``, and those of ``Explorer``. By default, the seed is the one given to skrl's
        ``set_seed``
    """
    agent = _only_agent(trainer)
    layout = Layout(trainer.env, checked("use_states", bool, use_states))
    batched = BatchedBonus(
        layout.observation_space,
        layout.action_space,
        bonus,
        rollout_steps=_rollout_steps(agent),
        autoreset_mode=layout.autoreset_mode,
        **keywords,
    )
    batched.explorer.adopt(device=agent.device)
    if _MODULE in agent.checkpoint_modules and not batched.explorer.steps:
        batched.load_state_dict(agent.checkpoint_modules[_MODULE].state_dict())

    agent.checkpoint_modules[_MODULE] = batched
    trainer.agents = _Agent(agent, batched, layout, trainer.env.num_envs)
    return batched.explorer


def _only_agent(trainer: Trainer) -> Agent:
    if not isinstance(trainer, Trainer):
        raise TypeError(f"add_bonus takes an skrl trainer for torch first, and then the bonus; not {trainer!r}")
    agent = trainer.agents
    if isinstance(agent, list) and len(agent) == 1:  # as a StepTrainer keeps it
        (agent,) = agent
    if isinstance(agent, _Agent):
        raise ValueError("this trainer has a bonus already: to have several, add one 'sum' or 'product' of them")
    if not isinstance(agent, Agent):
        raise TypeError("add_bonus serves a trainer of one agent. For several agents in one env, use TorchRL")
    if not hasattr(agent.cfg, "rewards_shaper"):
        raise TypeError(f"{type(agent).__name__} has no rewards_shaper in its config, through which a bonus reaches it")
    return agent


def _rollout_steps(agent: Agent) -> int | None:
    """None for an agent that estimates no advantages."""
    if not hasattr(agent.cfg, "gae_lambda"):
        return None
    if agent.memory is None or agent.memory.memory_size != agent.cfg.rollouts:
        raise ValueError(f"the agent's memory must hold one rollout: give it memory_size={agent.cfg.rollouts}")
    return agent.cfg.rollouts


class _Agent(StandIn):
    """Stands at ``trainer.agents``."""

    bonus: BatchedBonus
    _layout: Layout
    _num_envs: int
    _timestep: float  # the latest in training, which a new call of the trainer counts afresh

    def __init__(self, agent: Agent, bonus: BatchedBonus, layout: Layout, num_envs: int) -> None:
        super().__init__(agent, bonus=bonus, _layout=layout, _num_envs=num_envs, _timestep=math.inf)

    def act(
        self, observations: torch.Tensor, states: torch.Tensor | None, *, timestep: int, timesteps: int
    ) -> tuple[torch.Tensor, dict[str, Any]]:
        actions, outputs = self.wrapped.act(observations, states, timestep=timestep, timesteps=timesteps)
        if self.training:
            self.bonus.before_step(self._layout.observations(observations, states), self._layout.actions(actions))
            self._follow_budget(timestep, timesteps)
        return actions, outputs

    def record_transition(self, **step: Any) -> None:
        """The agent logs the task's rewards, and then learns from what its shaper makes of them."""
        users_shaper = self.cfg.rewards_shaper

        def shaper(rewards: torch.Tensor, timestep: int, timesteps: int) -> torch.Tensor:
            if users_shaper is not None:
                rewards = users_shaper(rewards, timestep, timesteps)
            return self._paid(rewards, step)

        with standing_in(self.cfg, "rewards_shaper", shaper):
            self.wrapped.record_transition(**step)

    def post_interaction(self, *, timestep: int, timesteps: int) -> None:
        if self.training and self.bonus.rollout_steps:
            with bonus_in_update(self.wrapped, self.bonus):
                self.wrapped.post_interaction(timestep=timestep, timesteps=timesteps)
        else:
            self.wrapped.post_interaction(timestep=timestep, timesteps=timesteps)
        if self.training and not len(self.bonus.steps):  # so they have just been scored
            for name, value in self.bonus.metrics.items():
                self.track_data(name, value)

    def _follow_budget(self, timestep: int, timesteps: int) -> None:
        if timestep <= self._timestep:
            seen = self.bonus.explorer.steps
            end = seen + timesteps * self._num_envs
            self.bonus.explorer.weighting.budget.begin_call(seen, end, seen, is_new_run=not seen)
        self._timestep = timestep

    def _paid(self, rewards: torch.Tensor, step: dict[str, Any]) -> torch.Tensor:
        obs = self._layout.observations(step["next_observations"], step["next_states"])
        final_obs = self._layout.final_observations(step["infos"], step["next_observations"])
        self.bonus.after_step(obs, rewards, step["terminated"], step["truncated"], final_obs)
        paid = self.bonus.extrinsic_weight * rewards
        if self.bonus.rollout_steps:  # whose bonuses come at the update
            return paid
        return paid + self.bonus.intrinsic_rewards().view_as(rewards)
