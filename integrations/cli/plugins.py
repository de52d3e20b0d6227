"""``list`` and ``check``: the commands for the installed plugins."""

import inspect
import sys
from collections.abc import Iterator
from typing import Any

import click

from explore_plugins.plugins.registry import available, kinds, locate_all, resolve
from explore_plugins.plugins.signatures import REQUIRED, options_of

from .flags import pairs

_OTHER_STRATEGIES = {
    "go-explore": (
        "Searches from saved states for the best episode, and teaches it to the agent.",
        "simulators with a far or hidden reward; `explore-plugins explore` does the search alone",
    ),
    "goals": (
        "Has an agent with hindsight replay pursue the rarest goals that it has achieved.",
        "goal envs whose own goals are far, with sac, tqc, td3, ddpg or dqn",
    ),
    "self-imitation": (
        "Has the agent imitate its own best episodes.",
        "keeping a rare success, as in self-imitation+auto",
    ),
}


@click.command("list")
@click.argument("name", required=False)
def list_plugins(name: str | None) -> None:
    """Show the installed plugins, what each strategy is for, and their options. NAME is a kind, or one plugin."""
    if name in kinds():
        lines = _entries(name)
    elif name in _OTHER_STRATEGIES:
        lines = _other_strategy(name)
    elif name:
        lines = _namesakes(name)
    else:
        lines = _everything()
    click.echo("\n".join(lines))


@click.command()
@click.argument("name")
@pairs("--option", "options", help="An option of the plugin.")
def check(name: str, options: dict[str, Any]) -> None:
    """Check that a plugin keeps the library's contracts. NAME may be written kind:name, or module:Class."""
    from explore_plugins import testing

    sys.path.append("")
    testing.check(name, **options)
    click.echo(f"{name} passes every check")


def _everything() -> Iterator[str]:
    for kind in kinds():
        yield f"\n== {kind}: {kinds()[kind].role} ==\n"
        yield from _entries(kind)
    yield "\n== strategies that are no plugins ==\n"
    for name in _OTHER_STRATEGIES:
        yield from _other_strategy(name)
    yield "\nFor one kind or one plugin alone: explore-plugins list bonus, or explore-plugins list auto"


def _other_strategy(name: str) -> Iterator[str]:
    summary, purpose = _OTHER_STRATEGIES[name]
    yield f"{name}  {summary}"
    yield f"    for {purpose}"


def _namesakes(text: str) -> Iterator[str]:
    """Plugins of different kinds may share a name."""
    for kind, name in locate_all(text):
        yield from _entry(kind, name)


def _entries(kind: str) -> Iterator[str]:
    for name in available(kind):
        yield from _entry(kind, name)


def _entry(kind: str, name: str) -> Iterator[str]:
    cls = resolve(kind, name)
    summary = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
    yield f"{kind}:{name}  {summary}".rstrip()
    if purpose := vars(cls).get("purpose"):  # a parent's need not be true of it
        yield f"    for {purpose}"
    for key, option in options_of(cls).items():
        setting = f"{key}={option.default!r}"
        if option.default is REQUIRED:
            setting = f"{key} (required)"
        yield f"    {setting:<28} {option.description}".rstrip()
