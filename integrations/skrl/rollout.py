"""The bonus in an on-policy agent's update. Each of skrl's reads its rewards and writes its advantages alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from skrl.agents.torch import Agent
from skrl.memories.torch import Memory

from explore_plugins.adapter.batched import BatchedBonus, standardized
from explore_plugins.adapter.stand_in import StandIn, standing_in


@contextmanager
def bonus_in_update(agent: Agent, bonus: BatchedBonus) -> Iterator[None]:
    """If the agent updates meanwhile, it learns from the bonus too."""
    targets = _ValueTargets(agent._value_preprocessor)  # noqa: SLF001
    memory = _Memory(agent.memory, bonus, targets, agent.cfg.gae_lambda)
    with standing_in(agent, "memory", memory), standing_in(agent, "_value_preprocessor", targets):
        yield


class _ValueTargets:
    """Stands in for the value preprocessor, which alone is shown the values and returns in the reward's units."""

    def __init__(self, preprocessor: Callable[..., torch.Tensor]) -> None:
        self._preprocessor = preprocessor
        self._trained_on: list[torch.Tensor] = []

    def __call__(self, values: torch.Tensor, train: bool = False, **keywords: Any) -> torch.Tensor:
        if train:
            self._trained_on.append(values.clone())
        return self._preprocessor(values, train=train, **keywords)

    @property
    def advantages(self) -> torch.Tensor:
        values, returns = self._trained_on
        return returns - values


class _Memory(StandIn):
    """Stands at ``agent.memory``."""

    _bonus: BatchedBonus
    _targets: _ValueTargets
    _gae_lambda: float

    def __init__(self, memory: Memory, bonus: BatchedBonus, targets: _ValueTargets, gae_lambda: float) -> None:
        super().__init__(memory, _bonus=bonus, _targets=targets, _gae_lambda=gae_lambda)

    def __len__(self) -> int:
        return len(self.wrapped)

    def get_tensor_by_name(self, name: str) -> torch.Tensor:
        tensor = self.wrapped.get_tensor_by_name(name)
        if name == "rewards" and len(self._bonus.steps) and not self._bonus.explorer.has_critic:
            rows = self._recorded_rows()
            tensor[rows] += self._bonus.intrinsic_rewards()[..., None]
        return tensor

    def set_tensor_by_name(self, name: str, tensor: torch.Tensor) -> None:
        if name == "advantages" and self._bonus.explorer.has_critic:
            tensor = self._mixed(tensor)
        self.wrapped.set_tensor_by_name(name, tensor)

    def _mixed(self, standard: torch.Tensor) -> torch.Tensor:
        """In place of the task's standardised advantages. The returns stay the task's."""
        rows = self._recorded_rows()
        task = self._targets.advantages
        mixed = torch.zeros_like(task)  # as it stays for a step that the env spent on a reset
        mixed[rows] = self._bonus.advantages(task[rows, :, 0], self._gae_lambda)[..., None]
        # While the bonus has no say, the agent keeps its own numbers to the last bit.
        has_no_say = ((mixed == task) | (mixed == 0)).all()
        return torch.where(has_no_say, standard, standardized(mixed))

    def _recorded_rows(self) -> torch.Tensor:
        """Oldest first. The memory is a ring, and a new trainer's rollouts need not start at its first row."""
        end = self.memory_index
        return torch.arange(end - len(self._bonus.steps), end, device=self.device) % self.memory_size
