"""The callbacks that stand beside a bonus, to log it and to save it."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.logger import Image, Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper

from explore_plugins.bonuses.combined import CombinedBonus
from explore_plugins.explorer import Explorer
from explore_plugins.options import Count, checked

from .internals.carried import CarriedBonuses

_TEXT_FORMATS = ("stdout", "log", "json", "csv")


class Adapter(Protocol):
    @property
    def explorer(self) -> Explorer: ...


def _checked_adapter(adapter: Adapter) -> Adapter:
    if not (hasattr(type(adapter), "explorer") or hasattr(adapter, "explorer")):  # a callback builds its own later
        raise TypeError(f"adapter must be a BonusCallback or a bonus's wrapper, not a {type(adapter).__name__}")
    return adapter


def log_bonus(logger: Logger, bonuses: np.ndarray, explorer: Explorer | None) -> None:
    logger.record_mean("explore/bonus_mean", float(bonuses.sum()) / bonuses.size)
    if explorer is None:
        return
    for name, value in explorer.metrics.items():
        if name != "bonus_mean":
            logger.record(f"explore/{name}", value)
    if explorer.fade_reason:
        logger.record("explore/fade_reason", explorer.fade_reason)
    if issubclass(explorer.scorer.assembly.bonus.cls, CombinedBonus):
        logger.record("explore/bonus", explorer.description)
    if explorer.settings.map_features:
        logger.record("explore/map", Image(explorer.diagnostics.coverage.picture, "HW"), exclude=_TEXT_FORMATS)


class BonusLogger(BaseCallback):
    """Logs a wrapper's bonus under ``explore/``. A wrapper cannot reach SB3's logger by itself.

    :param adapter: the wrapper, to log its explorer's metrics as well
    """

    def __init__(self, adapter: Adapter | None = None) -> None:
        super().__init__()
        self.adapter = None if adapter is None else _checked_adapter(adapter)

    def _on_step(self) -> bool:
        infos = self.locals.get("infos")
        if infos is None:
            raise TypeError(f"{type(self.model).__name__} shows callbacks no transitions: drop BonusLogger")
        if "intrinsic_reward" not in infos[0]:
            raise ValueError("BonusLogger needs an env wrapped in ExplorationBonus or VecExplorationBonus")
        bonuses = np.array([info["intrinsic_reward"] for info in infos])
        log_bonus(self.logger, bonuses, self.adapter.explorer if self.adapter else None)
        return True


class ExplorerCheckpointCallback(CheckpointCallback):
    """SB3's ``CheckpointCallback``, which also saves ``<name_prefix>_explorer_<steps>_steps.pt``.

    :param adapter: the ``BonusCallback`` or wrapper whose explorer is saved
    :param save_freq: steps of the vector env between two checkpoints
    :param save_path: their folder
    :param keywords: ``CheckpointCallback``'s other arguments
    """

    def __init__(self, adapter: Adapter, save_freq: int, save_path: str, **keywords: Any) -> None:
        super().__init__(checked("save_freq", Count, save_freq), save_path, **keywords)
        self.adapter = _checked_adapter(adapter)

    def _on_step(self) -> bool:
        if self.n_calls % self.save_freq == 0:  # first, so that no model lies there without its explorer
            name = f"{self.name_prefix}_explorer_{self.num_timesteps}_steps.pt"
            self.adapter.explorer.save(Path(self.save_path) / name)
        return super()._on_step()


class SaveBonusWithModel(BaseCallback):
    """Makes ``model.save`` hold the bonuses of the env's wrappers, as it holds those of ``BonusCallback``.

    With it, every bonus takes its state from a model that was loaded, and one that does not fit is an error.
    It needs no arguments, so a config file can name it.

    :param verbose: as for any SB3 callback
    """

    def _init_callback(self) -> None:
        carried = CarriedBonuses.of(self.model)
        carried.is_strict = True
        for explorer in _of_envs(self.training_env):
            carried.join(explorer)

    def _on_training_start(self) -> None:
        carried = CarriedBonuses.of(self.model)
        carried.start()
        if carried.is_empty:
            raise ValueError(
                "SaveBonusWithModel finds no bonus: pass a BonusCallback beside it, or wrap the env. "
                "Over subprocesses, use VecExplorationBonus"
            )

    def _on_step(self) -> bool:
        return True


def _of_envs(env: Any) -> list[Explorer]:
    """Outermost first. ``vars`` does not look through a wrapper, as ``getattr`` may."""
    if env is None:
        return []
    if isinstance(env, DummyVecEnv):
        return [explorer for each in env.envs for explorer in _of_envs(each)]
    inner = env.venv if isinstance(env, VecEnvWrapper) else vars(env).get("env")
    explorers = _of_envs(getattr(inner, "tapped", inner))
    if isinstance(vars(env).get("explorer"), Explorer):
        explorers.insert(0, env.explorer)
    return explorers
