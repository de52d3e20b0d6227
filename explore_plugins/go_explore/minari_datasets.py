"""Minari's datasets, as demonstrations."""

from typing import Any

from ..data.minari_datasets import episodes_of, is_minari, open_dataset
from .demonstrations import Demonstration


def demonstrations_of(source: Any) -> list[Demonstration]:
    """The episodes of a ``MinariDataset``, or of the local one with this id or folder."""
    if not is_minari(source):
        raise TypeError(f"demonstrations are a Minari dataset, its id, or a list, not a {type(source).__name__}")
    dataset = open_dataset(source)
    episodes = episodes_of(dataset)
    notes = dataset.storage.get_episode_metadata([episode.id for episode in episodes])
    demonstrations = []
    for episode, note in zip(episodes, notes, strict=True):
        seed = note.get("seed")
        demonstrations.append(
            Demonstration(
                observations=episode.observations,
                actions=episode.actions,
                rewards=episode.rewards,
                terminated=bool(episode.terminations[-1]),
                seed=None if seed is None else int(seed),
            )
        )
    return demonstrations
