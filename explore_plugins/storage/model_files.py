"""The files of models and of policy search, and the migrations of their older versions."""

from typing import Any

from . import checkpoint
from .files import PathLike

Plain = dict[str, Any]
MODEL_VERSION = 3
SEARCH_VERSION = 3


def write_model(path: PathLike, content: Plain) -> None:
    checkpoint.write(path, "model", MODEL_VERSION, content)


def read_model(path: PathLike) -> Plain:
    version, saved = checkpoint.read_with_version(path, "model", MODEL_VERSION)
    if version < 2:
        saved["limits"] = False
    if version < 3:
        saved["state"]["queue"] = []
    return saved


def write_search(path: PathLike, content: Plain) -> None:
    checkpoint.write(path, "policy-search", SEARCH_VERSION, content)


def read_search(path: PathLike) -> Plain:
    version, saved = checkpoint.read_with_version(path, "policy-search", SEARCH_VERSION)
    settings = saved["settings"]
    if version < 2:
        name = settings.pop("controller")
        saved["controller"] = {"name": name, "registered": True, "options": settings.pop("controller_options")}
    if version < 3:
        settings.update(chooses_model=False, chooses_method=False)
        settings.setdefault("left_open", {"model": {}, "rollout": {}})
        saved["state"]["model"]["queue"] = []
        if saved["rollout"]["name"] == "particles":  # which had the options of imagined steps too
            for option in ("cut", "margin", "quantile", "tolerance"):
                saved["rollout"]["options"].pop(option, None)
    return saved


def carried_bonuses(entries: list[Any]) -> list[Plain]:
    """Those in an SB3 model's file, whose list has no version. Release 2 stored each explorer's file bare."""
    return [{"file": entry, "place": None} if isinstance(entry, bytes) else entry for entry in entries]
