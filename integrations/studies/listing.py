"""The installed plugins and their options, as text."""

import inspect
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from explore_plugins.plugins.registry import KINDS, available, locate, resolve
from explore_plugins.plugins.signatures import REQUIRED, options_of

_ROLES = {
    "bonus": "strategies that add an intrinsic reward",
    "normalizer": "what keeps a bonus at a steady size",
    "weight": "how much a bonus counts beside the task's reward",
    "posterior": "strategies that give DQN a Thompson policy",
    "noise": "strategies that change the action noise",
    "model": "dynamics models, for bonuses, imagined rollouts and policy search",
    "rollout": "how a model imagines trajectories",
    "encoder": "the features that a bonus sees",
    "controller": "the policies that policy search trains",
    "cost": "what policy search minimises",
}


def describe(only: str | None = None) -> Iterator[str]:
    """Lines about every plugin, those of one kind, or one by name."""
    if only is None or only in KINDS:
        plugins = [(kind, name) for kind in ([only] if only else KINDS) for name in available(kind)]
    else:
        plugins = [locate(only)]
    for kind, of_kind in groupby(plugins, key=itemgetter(0)):
        if only is None:
            yield f"\n== {kind}: {_ROLES[kind]} ==\n"
        for _, name in of_kind:
            yield from _entry(kind, name)
    if only is None:
        yield "\nFor one kind or one plugin alone: explore-plugins list bonus, or explore-plugins list auto"


def _entry(kind: str, name: str) -> Iterator[str]:
    cls = resolve(kind, name)
    summary = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
    yield f"{kind}:{name}  {summary}".rstrip()
    if purpose := vars(cls).get("purpose"):  # a parent's need not be true of it
        yield f"    for {purpose}"
    for key, option in options_of(cls).items():
        setting = f"{key} (required)" if option.default is REQUIRED else f"{key}={option.default!r}"
        yield f"    {setting:<28} {option.description}".rstrip()
