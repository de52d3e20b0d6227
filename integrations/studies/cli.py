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


Steps = Annotated[int, typer.Option(help="A run's environment steps, over all envs.")]
NEnvs = Annotated[int, typer.Option(help="Copies of the env.")]
Normalize = Annotated[bool, typer.Option(help="Normalise the policy's vector observations.")]
EnvOptions = Annotated[list[str] | None, _pairs("--env-option", "A keyword of the env.")]
Progress = Annotated[bool, typer.Option(help="Show a progress bar.")]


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
    steps: Steps = RunSettings.steps,
    seed: Annotated[int, typer.Option(help="Repeats the whole run.")] = RunSettings.seed,
    n_envs: NEnvs = RunSettings.n_envs,
    normalize: Normalize = True,
    agent: Annotated[list[str] | None, _pairs("--agent", "A keyword of the algorithm.")] = None,
    option: Annotated[list[str] | None, _pairs("--option", "A keyword of the strategy.")] = None,
    env_option: EnvOptions = None,
    progress: Progress = True,
) -> None:
    """Train one agent, and store the run in a folder."""
    keywords = map(parse_pairs, (agent, option, env_option))
    settings = RunSettings(env, algo.lower(), strategy, steps, seed, n_envs, normalize, *keywords)
    from . import train as training

    sys.path.append("")  # as under `python -m`, so that module:Id finds a file in this folder
    typer.echo(training.train(settings, out, progress))


@app.command()
def compare(
    envs: Annotated[list[str], typer.Argument(help="Gymnasium ids, or module:Id for your own.")],
    out: Annotated[Path, typer.Option(help="The study's folder. Only what it lacks is run.")],
    algo: Annotated[str, typer.Option(help="Algorithms, with commas between.")] = RunSettings.algo,
    strategy: Annotated[str, typer.Option(help="Strategies, with commas between; none is the baseline.")] = "none,vime",
    seeds: Annotated[int, typer.Option(help="Runs of each arm.")] = 5,
    first_seed: Annotated[int, typer.Option(help="Where the seeds start.")] = 0,
    steps: Steps = RunSettings.steps,
    n_envs: NEnvs = RunSettings.n_envs,
    normalize: Normalize = True,
    agent: Annotated[list[str] | None, _pairs("--agent", "A keyword of the algorithms, or as ppo.KEY of one.")] = None,
    option: Annotated[
        list[str] | None, _pairs("--option", "A keyword of the strategies, or as vime.KEY of one.")
    ] = None,
    vary: Annotated[list[str] | None, _pairs("--vary", "Like --option, with a list of values to try.")] = None,
    env_option: EnvOptions = None,
    workers: Annotated[int | None, typer.Option(help="Local processes.", show_default="one a core")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    checkpoint_every: Annotated[float, typer.Option(help="Seconds between a run's checkpoints.")] = 300,
    progress: Progress = True,
) -> None:
    """Run tasks × algorithms × strategies × option values × seeds, and report which helps."""
    from . import study

    sys.path.append("")
    try:
        found = study.compare(
            _split(",".join(envs)),
            out,
            algos=_split(algo.lower()),
            strategies=_split(strategy),
            seeds=seeds,
            first_seed=first_seed,
            steps=steps,
            n_envs=n_envs,
            normalize=normalize,
            agent=parse_pairs(agent),
            options=parse_pairs(option),
            vary=parse_pairs(vary),
            env_options=parse_pairs(env_option),
            workers=workers,
            scheduler=scheduler,
            checkpoint_every=checkpoint_every,
            progress=progress,
        )
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command goes on from here.", err=True)
        raise
    for traceback in dict.fromkeys(found.failures.values()):
        runs = [f"{run} failed" for run, text in found.failures.items() if text == traceback]
        typer.echo("\n".join([*runs, traceback]), err=True)
    _show(found, out)
    raise typer.Exit(1 if found.failures else 0)


@app.command()
def report(folder: Annotated[Path, typer.Argument(help="A study's folder, finished or not.")]) -> None:
    """Show a study's table, and write its CSV file and its page."""
    from . import reporting

    _show(reporting.report(folder), folder)


def _show(found: object, folder: Path) -> None:
    typer.echo(f"{found}\nWrote {folder / 'report.html'} and {folder / 'results.csv'}")


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",")]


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
