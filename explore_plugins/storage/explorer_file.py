"""The settings in an explorer's file: how they are written, and how they become keywords again."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from ..bonuses.assembly import Assembly
from ..plugins.recipe import Recipe
from ..schedules import Schedule
from ..settings import Settings
from ..weights.weighting import WeightLike, checked_setting
from . import checkpoint
from .files import PathLike
from .spaces import space_from_plain

FORMAT_VERSION = 2
Options = Mapping[str, Any] | None


def write(path: PathLike, content: dict[str, Any]) -> None:
    checkpoint.write(path, "explorer", FORMAT_VERSION, content)


def read(path: PathLike) -> dict[str, Any]:
    saved = checkpoint.read(path, "explorer", FORMAT_VERSION)
    new_in_version_2: dict[str, Any] = {
        "update_every": saved["block"]["size"],
        "critic": None,
        "critic_wanted": None,
        "critic_options": {},
        "map_features": None,
    }
    return new_in_version_2 | saved


def plain_settings(assembly: Assembly, settings: Settings) -> dict[str, Any]:
    """Those that the saved state depends on."""
    features = {"encoder": assembly.encoder, "encoder_options": assembly.encoder_options}
    return {
        "bonus": assembly.bonus.to_plain(),
        "normalizer": assembly.normalizer.to_plain(),
        "features": None if isinstance(assembly.encoder, nn.Module) else features,
        "obs_keys": settings.obs_keys,
        "update_every": settings.update_every,
        "critic_wanted": settings.critic,
        "critic_options": settings.critic_options,
        "map_features": settings.map_features,
    }


def keywords(
    path: PathLike, saved: dict[str, Any], bonus: Recipe, normalizer: Recipe, encoder: nn.Module | None
) -> dict[str, Any]:
    """Those that build the saved explorer again, apart from its weight and its critic's options."""
    if saved["features"] is None and encoder is None:
        raise ValueError(f"{path} had a module as its encoder, which a file cannot hold: pass encoder= again")
    if saved["features"] is not None and encoder is not None:
        raise ValueError("drop encoder=: the file holds its own, and a term's module goes in terms=")
    return {
        "bonus": bonus.cls,
        "options": bonus.options,
        "normalizer": normalizer.cls,
        "normalizer_options": normalizer.options,
        **(saved["features"] or {"encoder": encoder}),
        "observation_space": space_from_plain(saved["observation_space"]),
        "action_space": space_from_plain(saved["action_space"]),
        "obs_keys": saved["obs_keys"],
        "update_every": saved["update_every"],
        "critic": saved["critic_wanted"],
        "map_features": saved["map_features"],
    }


def weight_setting(path: PathLike, plain: Any, weight: WeightLike | None, options: Options) -> Schedule | Recipe:
    """The file's weight, given again if it was code. Any other weight that is given takes its place."""
    if weight is None and plain is None:
        raise ValueError(f"{path} had a weight schedule, which a file cannot hold: pass weight= again")
    if isinstance(plain, dict) and (weight is None or getattr(weight, "__name__", weight) == plain["name"]):
        return Recipe.from_plain("weight", plain, weight, options)  # type: ignore[arg-type]
    return checked_setting(plain if weight is None else weight, options)
