"""The ``explore-plugins`` command. Each command imports its own work, so that ``--help`` needs no torch."""

import ast
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from .settings import ALGORITHMS, RunSettings

app = typer.Typer(
    help="Exploration strategies for Stable-Baselines3 and Gymnasium.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_WORDS = {"true": True, "false": False, "null": None}
_show_traceback = False


def _pairs(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="KEY=VALUE", help=f"{help} Repeatable.", show_default=False)


@app.callback()
def _common(
    traceback: Annotated[bool, typer.Option("--traceback", help="Show where an error arose.")] = False,
) -> None:
    global _show_traceback
    _show_traceback = traceback


@app.command("list")
def list_plugins(name: Annotated[str | None, typer.Argument(help="A kind, or one plugin.")] = None) -> None:
    """Show the installed plugins and their options."""
    from .listing import describe

    typer.echo("\n".join(describe(name)))


@app.command()
def check(
    name: Annotated[str, typer.Argument(help="A plugin, as name or kind:name.")],
    option: Annotated[list[str] | None, _pairs("--option", "An option of the plugin.")] = None,
) -> None:
    """Check that a plugin keeps the library's contracts."""
    from explore_plugins import testing

    testing.check(name, **parse_pairs(option))
    typer.echo(f"{name} passes every check")


@app.command()
def train(
    env: Annotated[str, typer.Argument(help="A Gymnasium id, or module:Id for your own.")],
    out: Annotated[Path, typer.Option(help="A new folder for the run.")],
    algo: Annotated[str, typer.Option(help=f"One of {', '.join(ALGORITHMS)}.")] = RunSettings.algo,
    strategy: Annotated[str, typer.Option(help="A name from `list`, or none.")] = RunSettings.strategy,
    steps: Annotated[int, typer.Option(help="Environment steps, over all envs.")] = RunSettings.steps,
    seed: Annotated[int, typer.Option(help="Repeats the whole run.")] = RunSettings.seed,
    n_envs: Annotated[int, typer.Option(help="Copies of the env.")] = RunSettings.n_envs,
    normalize: Annotated[bool, typer.Option(help="Normalise the policy's vector observations.")] = True,
    agent: Annotated[list[str] | None, _pairs("--agent", "A keyword of the algorithm.")] = None,
    option: Annotated[list[str] | None, _pairs("--option", "A keyword of the strategy.")] = None,
    env_option: Annotated[list[str] | None, _pairs("--env-option", "A keyword of the env.")] = None,
    progress: Annotated[bool, typer.Option(help="Show a progress bar.")] = True,
) -> None:
    """Train one agent, and store the run in a folder."""
    keywords = map(parse_pairs, (agent, option, env_option))
    settings = RunSettings(env, algo.lower(), strategy, steps, seed, n_envs, normalize, *keywords)
    from . import train as training

    sys.path.append("")  # as under `python -m`, so that module:Id finds a file in this folder
    typer.echo(training.train(settings, out, progress))


def parse_pairs(pairs: list[str] | None) -> dict[str, Any]:
    """``a.b=[1, 2]`` gives ``{"a": {"b": [1, 2]}}``. A value that is no Python literal is a string."""
    parsed: dict[str, Any] = {}
    for pair in pairs or []:
        path, equals, text = pair.partition("=")
        *parents, key = path.split(".")
        target = parsed
        for parent in parents:
            target = target.setdefault(parent, {}) if isinstance(target, dict) else target
        if not equals or not key:
            raise ValueError(f"expected KEY=VALUE, not {pair!r}")
        if not isinstance(target, dict) or key in target:
            raise ValueError(f"{path} is set twice")
        try:
            target[key] = _WORDS[text] if text in _WORDS else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            target[key] = text
    return parsed


def main() -> None:
    """Run the command, and turn a mistake into a message and a non-zero exit."""
    try:
        sys.exit(app(standalone_mode=False))
    except Exception as error:
        if _show_traceback:
            raise
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        typer.echo(f"error: {' '.join(message.split()) or type(error).__name__}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
