"""Reading Minari's datasets from this computer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ..transitions import Transitions
from ..trees import arrays_in
from .spaces import require_same_spaces


def is_minari(source: Any) -> bool:
    """Whether it is a ``MinariDataset``, or may name one."""
    return isinstance(source, str | os.PathLike) or hasattr(source, "iterate_episodes")


def open_dataset(source: Any) -> Any:
    """``source`` is a ``MinariDataset``, the id of a local one, or its folder. Nothing is downloaded."""
    if not isinstance(source, str | os.PathLike):
        return source
    if not find_spec("minari"):
        raise ImportError('a Minari dataset needs the minari extra: pip install ".[minari]"')
    import minari
    from minari.storage import get_dataset_path

    root = get_dataset_path()
    for folder in (root / source, Path(source).expanduser()):
        if (folder / "data").is_dir():
            folder /= "data"
        if folder.name == "data" and folder.is_dir():
            with _reading(source):
                return minari.MinariDataset(folder.resolve())
    raise FileNotFoundError(
        f"{source} is neither the id of a Minari dataset in {root} nor the folder of one. "
        "`minari list local` shows the ids, and `minari download` fetches a public dataset"
    )


def episodes_of(dataset: Any) -> list[Any]:
    """Minari's ``EpisodeData``, each whole and finite."""
    with _reading(dataset.id):
        episodes = list(dataset.iterate_episodes())
        for episode in episodes:
            _require_sound(episode)
        steps = sum(len(episode.rewards) for episode in episodes)
        if steps != dataset.total_steps:
            raise ValueError(f"it should have {dataset.total_steps:,} steps, and has {steps:,}")
    if not episodes:
        raise ValueError(f"the Minari dataset {dataset.id} has no episode")
    return episodes


def transitions_of(dataset: Any, observation_space: gym.Space, action_space: Any) -> Transitions:
    """All episodes, one after another, as those of one env, whose actions are a Box."""
    name = f"Minari dataset {dataset.id}"
    require_same_spaces(name, dataset, observation_space, action_space)
    acted_in = dataset.action_space
    if not np.allclose([acted_in.low, acted_in.high], [action_space.low, action_space.high]):
        raise ValueError(f"the {name} acts in {acted_in}, but this env in {action_space}")
    parts = []
    for episode in episodes_of(dataset):
        is_first = np.arange(len(episode.rewards)) == 0  # since a recording may stop in the middle of an episode
        parts.append(
            Transitions(
                obs=episode.observations[:-1],
                action=episode.actions,
                reward=episode.rewards,
                next_obs=episode.observations[1:],
                terminated=episode.terminations,
                truncated=episode.truncations,
                episode_start=is_first,
            )
        )
    return Transitions.concatenate(parts)[:, None]


def _require_sound(episode: Any) -> None:
    steps = len(episode.rewards)
    for field in ("observations", "actions", "rewards", "terminations", "truncations"):
        wanted = steps + 1 if field == "observations" else steps
        for array in map(np.asarray, arrays_in(getattr(episode, field))):
            if len(array) != wanted:
                raise ValueError(f"episode {episode.id} has {len(array):,} {field} for its {steps:,} steps")
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise ValueError(f"episode {episode.id} has NaN or infinity among its {field}")


@contextmanager
def _reading(name: object) -> Iterator[None]:
    """A damaged file makes Minari and its storage raise errors of many kinds, few of which name the dataset."""
    try:
        yield
    except (AssertionError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"the Minari dataset {name} is damaged or unreadable: {error}") from error
