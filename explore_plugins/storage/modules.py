"""The whole state of a torch module."""

from collections.abc import Iterator
from typing import Any

import torch


def module_state(module: torch.nn.Module) -> dict[str, Any]:
    """A module's ``state_dict``, with that of every optimizer that it or a submodule holds."""
    optimizers = {name: optimizer.state_dict() for name, optimizer in _optimizers(module)}
    return {"module": dict(module.state_dict()), "optimizers": optimizers}


def load_module_state(module: torch.nn.Module, state: dict[str, Any]) -> None:
    module.load_state_dict(state["module"])
    for name, optimizer in _optimizers(module):
        optimizer.load_state_dict(state["optimizers"][name])


def _optimizers(module: torch.nn.Module) -> Iterator[tuple[str, torch.optim.Optimizer]]:
    for prefix, submodule in module.named_modules():
        for name, value in vars(submodule).items():
            if isinstance(value, torch.optim.Optimizer):
                yield f"{prefix}.{name}", value
