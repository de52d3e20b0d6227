"""An explorer's parts, and their state as a file holds it."""

import copy
from dataclasses import replace
from typing import Any

import gymnasium as gym
import torch

from .bonuses.assembly import Assembly
from .data.backlog import Backlog
from .data.pending import UPDATE_EVERY, Pending
from .data.spaces import same_layout
from .diagnostics.monitor import Diagnostics
from .scorer import Scorer
from .settings import Settings
from .storage import checkpoint
from .storage.modules import load_module_state, module_state
from .storage.recipes import stored_recipe
from .storage.spaces import space_from_plain, space_to_plain
from .storage.undo import snapshot
from .torch_modes import in_default_modes
from .weights.action_critic import ActionCritic
from .weights.critic import BonusCritic
from .weights.weighting import Weighting


class ExplorerState:
    """Builds the parts, and moves their state in and out. ``Explorer`` puts them to work."""

    scorer: Scorer
    _action_critic: ActionCritic | None

    def __init__(self, settings: Settings, observation_space: gym.Space, action_space: gym.Space) -> None:
        self.settings = settings
        self.observation_space = copy.deepcopy(observation_space)  # since VecNormalize edits a Dict in place
        self.action_space = action_space
        self.frozen = settings.frozen
        self.off_policy = settings.off_policy
        self.seed = settings.seed
        self.device = settings.device
        self.steps = 0
        self.rows = 0  # steps of the envs, by which errors say where they arose
        self.rollout_size = 0  # the transitions between an on-policy learner's updates, if known
        self.metrics: dict[str, float] = {}
        self.pending = Pending(settings.update_every)
        self.backlog = Backlog()
        self._build(settings.assembly.for_space(self.observation_space, self.off_policy))
        self.weighting = Weighting(settings.weight)
        self._take_budget()
        self.diagnostics = Diagnostics(self.observation_space, settings.map_features)

    @in_default_modes
    def action_critic(self) -> ActionCritic:
        """The bonus's critic off-policy, which is built when it is first needed."""
        if self._action_critic is None:
            self._action_critic = ActionCritic.beside(self.scorer.context)
        return self._action_critic

    def difference(self, saved: dict[str, Any]) -> str | None:
        """Why it cannot take the state in a file's content, if it cannot."""
        for name in ("observation_space", "action_space"):
            saved_space = space_from_plain(saved[name])
            own_space = getattr(self, name)
            if not same_layout(saved_space, own_space):
                return f"the saved bonus has the {name} {saved_space}, and this one {own_space}: give it the same env"
        settings = self.settings.to_plain(self.scorer.assembly)
        if self._takes_terms_of(saved):
            del settings["bonus"]
        if self.weighting.weight.is_adaptive and isinstance(saved["weight"], dict):
            settings["weight"] = self.weighting.to_plain()
        if (saved["update_every"] or UPDATE_EVERY) == (settings["update_every"] or UPDATE_EVERY):
            del settings["update_every"]
        for name, value in settings.items():
            if saved[name] != value:
                return f"the saved bonus differs from this one in its {name}: give it the same options"
        return None

    @in_default_modes
    def resume(self, source: str, saved: dict[str, Any]) -> None:
        """Take the state in the file's content of an explorer with the same settings. An error changes nothing."""
        if fault := self.difference(saved):
            raise ValueError(fault)
        scorer = self.scorer
        assembly = scorer.assembly
        before = snapshot(self._whole_state())
        try:
            if self._takes_terms_of(saved):
                self._build(replace(assembly, bonus=stored_recipe("bonus", saved["bonus"], assembly.bonus.cls, None)))
            with checkpoint.fitting(source, f"bonus {assembly.bonus.name!r}"):
                self._load_saved(saved)
        except BaseException:  # by which time the parts that fit have been loaded
            self.scorer = scorer
            self._load_whole_state(before)
            raise

    def changing_state(self) -> dict[str, Any]:
        """What observing changes, apart from the pending transitions."""
        return {
            "bonus": module_state(self.scorer.bonus),
            "normalizer": self.scorer.normalizer.state_dict(),
            "weighting": self.weighting.state_dict(),
            "diagnostics": self.diagnostics.state_dict(),
            "generator": self.scorer.context.generator.get_state(),
            "steps": self.steps,
            "rows": self.rows,
            "metrics": self.metrics,
        }

    def _build(self, assembly: Assembly) -> None:
        device = self.device or torch.device("cpu")
        self.scorer = Scorer(assembly, self.observation_space, self.action_space, self.seed, device)
        self.critic: BonusCritic | None = None
        self._action_critic = None

    def _critic(self) -> BonusCritic:
        if self.critic is None:
            self.critic = BonusCritic.beside(self.scorer.context, self.settings.critic_options)
        return self.critic

    def _take_budget(self) -> None:
        if self.settings.budget is not None:
            self.weighting.budget.set(self.steps, self.settings.budget, self.steps)

    def _takes_terms_of(self, saved: dict[str, Any]) -> bool:
        """A bonus that was left to choose its terms takes those of a file, which it chose when that run began."""
        own = self.scorer.assembly.bonus
        return self.settings.chooses_terms and own.name == saved["bonus"]["name"] and own.to_plain() != saved["bonus"]

    def _content(self) -> dict[str, Any]:
        return {
            **self.settings.to_plain(self.scorer.assembly),
            **self._whole_state(),
            "observation_space": space_to_plain(self.observation_space),
            "action_space": space_to_plain(self.action_space),
            "weight": self.weighting.to_plain(),
            "frozen": self.frozen,
            "off_policy": self.off_policy,
        }

    @in_default_modes
    def _whole_state(self) -> dict[str, Any]:
        return {
            "action_critic": module_state(self._action_critic) if self._action_critic else None,
            "encoder": dict(self.scorer.featurizer.networks.state_dict()),
            "state": self.changing_state(),
            "block": self.pending.state_dict(),
            "backlog": self.backlog.state_dict(),
            "critic": module_state(self.critic) if self.critic else None,
        }

    def _load_saved(self, saved: dict[str, Any]) -> None:
        """The keyword's budget holds against a file's, which lapses if it was a guess or has been spent."""
        self._load_whole_state(saved)
        self._take_budget()
        self.weighting.budget.lapse(self.steps)

    @in_default_modes
    def _load_whole_state(self, state: dict[str, Any]) -> None:
        self.scorer.featurizer.networks.load_state_dict(state["encoder"])
        self._restore(state["state"])
        self.pending.load_state_dict(state["block"], self.scorer.context)
        self.backlog = Backlog.loaded(state.get("backlog"), self.scorer.context)
        self.critic = None
        if state["critic"]:
            load_module_state(self._critic(), state["critic"])
        self._action_critic = None
        if state.get("action_critic"):
            load_module_state(self.action_critic(), state["action_critic"])

    def _restore(self, state: dict[str, Any]) -> None:
        load_module_state(self.scorer.bonus, state["bonus"])
        self.scorer.normalizer.load_state_dict(state["normalizer"])
        self.weighting.load_state_dict(state["weighting"])
        self.diagnostics.load_state_dict(state["diagnostics"])
        self.scorer.context.generator.set_state(state["generator"])
        self.steps = state["steps"]
        self.rows = state["rows"]
        self.metrics = state["metrics"]
