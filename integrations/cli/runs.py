"""``train``, ``explore`` and ``evaluate``: the commands for one run."""

import sys
from pathlib import Path
from typing import Any

import click

from ..runs.settings import ALGORITHMS, RunSettings
from .flags import driver_flags, env_flags, pairs, task_flags
from .stopping import resumable


@click.command()
@click.argument("env")
@click.option("--out", type=Path, required=True, help="A new folder for the run.")
@click.option("--algo", type=str.lower, metavar="NAME", show_default="ppo", help=f"One of {', '.join(ALGORITHMS)}.")
@click.option("--strategy", default=RunSettings.strategy, help="A name from `list`, or none.")
@click.option("--seed", default=RunSettings.seed, help="Repeats the whole run.")
@pairs("--agent", help="A keyword of the algorithm.")
@pairs("--option", "options", help="A keyword of the strategy.")
@click.option("--dataset", metavar="ID", help="A local Minari dataset, or its folder, for policy-search to learn from.")
@task_flags
@driver_flags
def train(out: Path, progress: bool, checkpoint_every: float, **flags: Any) -> None:
    """Train one agent, and store the run in a folder. With more steps, a finished run goes on.

    ENV is a Gymnasium id, or module:Id for your own.
    """
    from ..runs import train as training
    from ..runs.config.zoo_config import settings_of
    from ..runs.search_run import sized_to_dataset

    if flags["dataset"] and flags["steps"]:
        raise ValueError("a run on a dataset takes no step in the env: drop --steps")
    sys.path.append("")  # as under `python -m`, so that module:Id finds a file in this folder
    with resumable():
        click.echo(training.train(sized_to_dataset(settings_of(**flags)), out, progress, checkpoint_every))


@click.command()
@click.argument("env")
@click.option("--out", type=Path, required=True, help="A new folder for the search.")
@click.option("--steps", type=int, show_default="100000", help="Environment steps, over all workers.")
@click.option("--seed", default=RunSettings.seed, help="Of the env's reset. It repeats the whole search.")
@pairs("--option", "options", help="A keyword of GoExplore, such as cells, bonus, simulator or max_bytes.")
@click.option("--workers", default=1, help="Processes that search the one archive.")
@click.option("--video", is_flag=True, help="Also film the best episode.")
@env_flags
@driver_flags
def explore(out: Path, workers: int, video: bool, progress: bool, checkpoint_every: float, **flags: Any) -> None:
    """Search for an env's best episode, with no agent: can its reward be reached at all?

    ENV is a Gymnasium id, or module:Id for your own. With more steps, a finished search goes on.
    """
    from ..exploring import explore as exploring
    from ..exploring.settings import settings_of

    sys.path.append("")
    with resumable():
        click.echo(exploring.explore(settings_of(**flags), out, workers, video, progress, checkpoint_every))


@click.command()
@click.argument("run", type=Path)
@click.option("--episodes", default=20, help="With greedy actions, and as many with sampled ones.")
@click.option("--seed", default=0, help="Repeats the episodes.")
@click.option("--video", is_flag=True, help="Also film an episode, into the run's folder.")
def evaluate(run: Path, episodes: int, seed: int, video: bool) -> None:
    """Show a trained agent's return, without any bonus.

    RUN is a run's folder. Loading its agent runs code, so it must be trusted.
    """
    from .. import studies
    from ..runs.film import film

    sys.path.append("")
    click.echo(studies.evaluate(run, episodes=episodes, seed=seed))
    if video:
        click.echo(f"Wrote {film(run, seed)}")
