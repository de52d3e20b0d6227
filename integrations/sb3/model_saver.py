"""Keeping a bonus inside the model's own file."""

import tempfile
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper

from explore_plugins.explorer import Explorer
from explore_plugins.storage import explorer_file

from .bonus_callback import BonusCallback

_ATTRIBUTE = "explore_plugins_explorers"  # of the model, which saves and loads all of its attributes


class SaveBonusWithModel(BaseCallback):
    """Makes ``model.save`` hold the state of every bonus, and resumes them from a model that was loaded.

    It takes no arguments, so a config file can name it. It finds the ``BonusCallback`` beside it, and the bonus
    wrappers of the model's env. The file still loads where this library is not installed.
    """

    def _on_training_start(self) -> None:
        explorers = [*_of_callbacks(self.locals["callback"]), *_of_envs(self.training_env)]
        if not explorers:
            raise ValueError(
                "SaveBonusWithModel finds no bonus: pass a BonusCallback beside it, or wrap the env. "
                "Over subprocesses, use VecExplorationBonus"
            )
        saved = getattr(self.model, _ATTRIBUTE, None)
        if isinstance(saved, list):
            _resume(explorers, saved)
        setattr(self.model, _ATTRIBUTE, _Live(explorers))

    def _on_step(self) -> bool:
        return True


class _Live:
    """Pickles as a list of the explorers' files, as they are at that moment."""

    def __init__(self, explorers: list[Explorer]) -> None:
        self._explorers = explorers

    def __reduce__(self) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "explorer.pt"
            files = []
            for explorer in self._explorers:
                explorer.save(path)
                files.append(path.read_bytes())
        return list, (files,)


def _resume(explorers: list[Explorer], files: list[bytes]) -> None:
    if len(files) != len(explorers):
        raise ValueError(f"the model was saved with {len(files)} bonus(es), and now has {len(explorers)}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "saved-with-the-model.pt"
        for explorer, content in zip(explorers, files, strict=True):
            path.write_bytes(content)
            explorer_file.resume(path, explorer.engine)


def _of_callbacks(callback: BaseCallback) -> list[Explorer]:
    if isinstance(callback, BonusCallback):
        return [callback.explorer]
    return [explorer for child in getattr(callback, "callbacks", ()) for explorer in _of_callbacks(child)]


def _of_envs(env: Any) -> list[Explorer]:
    if isinstance(env, DummyVecEnv):
        return [explorer for each in env.envs for explorer in _of_envs(each)]
    own = vars(env).get("explorer")
    inner = vars(env).get("venv" if isinstance(env, VecEnvWrapper) else "env")
    inner = getattr(inner, "tapped", inner)
    return ([own] if isinstance(own, Explorer) else []) + ([] if inner is None else _of_envs(inner))
