"""Checkpointing a bonus beside SB3's own."""

from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import CheckpointCallback

from explore_plugins.options import Count, checked

from .bonus_logger import Adapter, checked_adapter


class ExplorerCheckpointCallback(CheckpointCallback):
    """SB3's ``CheckpointCallback``, which also saves ``<name_prefix>_explorer_<steps>_steps.pt``.

    :param adapter: the ``BonusCallback`` or wrapper whose explorer is saved
    :param keywords: ``CheckpointCallback``'s other arguments
    """

    def __init__(self, adapter: Adapter, save_freq: int, save_path: str, **keywords: Any) -> None:
        super().__init__(checked("save_freq", Count, save_freq), save_path, **keywords)
        self.adapter = checked_adapter(adapter)

    def _on_step(self) -> bool:
        if self.n_calls % self.save_freq == 0:  # first, so that no model lies there without its explorer
            name = f"{self.name_prefix}_explorer_{self.num_timesteps}_steps.pt"
            self.adapter.explorer.save(Path(self.save_path) / name)
        return super()._on_step()
