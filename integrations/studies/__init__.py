"""Runs, studies and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .comparison import compare as compare
    from .evaluation.returns import evaluate as evaluate
    from .reporting.reports import report as report
    from .suite.running import run_suite as run_suite

# Loaded on first use, so that --help needs no torch.
_HOMES = {
    "compare": "comparison",
    "evaluate": "evaluation.returns",
    "report": "reporting.reports",
    "run_suite": "suite.running",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
