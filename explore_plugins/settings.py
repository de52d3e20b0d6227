"""An explorer's keywords: checked, as a file holds them, and read from one again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import gymnasium as gym
import torch
from pydantic import Field
from torch import nn

from .bonuses.assembly import Assembly
from .options import Count, Options, Seed, checked
from .plugins.context import usable_device
from .plugins.recipe import Recipe
from .plugins.signatures import all_options
from .storage.files import PathLike
from .storage.recipes import stored_recipe
from .storage.spaces import space_from_plain
from .weights.critic import BonusCritic
from .weights.weighting import WeightLike, weight_recipe

ObsKeys = Annotated[tuple[str, ...], Field(min_length=1)]
StateFunction = Callable[[Any, dict[str, Any]], Any]  # of an observation and its info
Index = Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class Settings:
    """What the user asked for, before any choice by the spaces or the run."""

    assembly: Assembly
    weight: Recipe
    critic: bool | None  # None leaves it to the weight
    critic_options: dict[str, Any]
    map_features: tuple[int, int] | None
    obs_keys: tuple[str, ...] | None
    state: StateFunction | None
    off_policy: bool
    budget: int | None
    frozen: bool
    update_every: int | None  # None follows the number of envs
    seed: int | None
    device: torch.device | None

    @classmethod
    def checked(cls, keywords: Mapping[str, Any]) -> "Settings":
        """From all of ``Explorer``'s arguments, by name."""
        assembly = Assembly.of(
            bonus=keywords["bonus"],
            normalizer=keywords["normalizer"],
            encoder=keywords["encoder"],
            options=keywords["options"],
            normalizer_options=keywords["normalizer_options"],
            encoder_options=keywords["encoder_options"],
            loose_options=keywords["loose_options"],
        )
        return cls(
            assembly=assembly,
            weight=_weight(keywords["weight"], keywords["weight_options"], assembly.bonus.cls.default_weight),
            critic=_critic(keywords["critic"], keywords["critic_options"]),
            critic_options=all_options("the bonus's critic", BonusCritic, keywords["critic_options"]),
            map_features=checked("map_features", tuple[Index, Index] | None, keywords["map_features"]),
            obs_keys=_obs_keys(keywords["obs_keys"]),
            state=_state(keywords["state"], keywords["state_space"], keywords["obs_keys"]),
            off_policy=checked("off_policy", bool, keywords["off_policy"]),
            budget=checked("budget", Index | None, keywords["budget"]),
            frozen=checked("frozen", bool, keywords["frozen"]),
            update_every=checked("update_every", Count | None, keywords["update_every"]),
            seed=checked("seed", Seed | None, keywords["seed"]),
            device=None if keywords["device"] in (None, "auto") else usable_device(keywords["device"]),
        )

    @property
    def chooses_terms(self) -> bool:
        """Whether the bonus is made of others, and the user left it to choose them."""
        return self.assembly.bonus.options.get("terms", ()) is None

    def to_plain(self, assembly: Assembly) -> dict[str, Any]:
        """Those that a saved state depends on, with the assembly that was chosen."""
        encoder: dict[str, Any] = {"name": None, "registered": True, "options": {}}
        if isinstance(assembly.encoder, Recipe):
            encoder = assembly.encoder.to_plain()
        features = {"encoder": encoder["name"], "encoder_options": encoder["options"]}
        return {
            "bonus": assembly.bonus.to_plain(),
            "normalizer": assembly.normalizer.to_plain(),
            "features": None if isinstance(assembly.encoder, nn.Module) else features,
            "encoder_is_registered": encoder["registered"],
            "obs_keys": self.obs_keys,
            "has_state": self.state is not None,
            "update_every": self.update_every,
            "critic_wanted": self.critic,
            "critic_options": self.critic_options,
            "map_features": self.map_features,
        }


def _weight(weight: WeightLike | None, options: Options, bonuss_default: float | None) -> Recipe:
    if weight is not None:
        return weight_recipe(weight, options)
    if bonuss_default is not None and not options:
        return weight_recipe(bonuss_default)
    return weight_recipe("auto", options)


def _critic(critic: Any, options: Options) -> bool | None:
    critic = checked("critic", bool | None, critic)
    if not options:
        return critic
    if critic is False:
        raise ValueError("critic=False leaves critic_options with no use: drop one")
    return True


def _obs_keys(keys: Any) -> tuple[str, ...] | None:
    if isinstance(keys, str):
        keys = [keys]
    return checked("obs_keys", ObsKeys | None, keys)


def _state(state: Any, state_space: Any, obs_keys: Any) -> StateFunction | None:
    if state is None and state_space is None:
        return None
    if not callable(state):
        raise TypeError(f"state must be a function of (obs, info), not {state!r}")
    if not isinstance(state_space, gym.Space):
        raise TypeError("state needs the Gymnasium space of its values, such as state_space=Box(-np.inf, np.inf, (2,))")
    if obs_keys is not None:
        raise ValueError("state is given the whole observation, which leaves obs_keys with no use: drop one")
    return state


def stored_keywords(path: PathLike, saved: dict[str, Any], again: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a saved explorer. ``again`` has those of ``Explorer.load``, which give back what was code."""
    bonus = stored_recipe("bonus", saved["bonus"], again["bonus"], again["options"], **again["loose_options"])
    normalizer = stored_recipe("normalizer", saved["normalizer"], again["normalizer"], again["normalizer_options"])
    weight, weight_options = _stored_weight(path, saved["weight"], again["weight"], again["weight_options"])
    encoder, encoder_options = _stored_encoder(path, saved, again["encoder"], again["encoder_options"])
    space = space_from_plain(saved["observation_space"])
    if saved["has_state"] and again["state"] is None:
        raise ValueError(f"{path} saw a state of your choice, whose function a file cannot hold: pass state= again")
    if again["state"] is not None and not saved["has_state"]:
        raise ValueError(f"{path} saw the observations themselves: drop state=")
    return {
        "bonus": bonus.cls,
        "options": bonus.options,
        "normalizer": normalizer.cls,
        "normalizer_options": normalizer.options,
        "weight": weight,
        "weight_options": weight_options,
        "encoder": encoder,
        "encoder_options": encoder_options,
        "observation_space": space,
        "action_space": space_from_plain(saved["action_space"]),
        "state": again["state"],
        "state_space": space if saved["has_state"] else None,
        "frozen": saved["frozen"] if again["frozen"] is None else again["frozen"],
        "obs_keys": saved["obs_keys"],
        "off_policy": saved["off_policy"],
        "update_every": saved["update_every"],
        "critic": saved["critic_wanted"],
        "map_features": saved["map_features"],
    }


def _stored_weight(path: PathLike, plain: Any, weight: Any, options: Options) -> tuple[Any, Options]:
    """A weight that is given takes the place of the file's, unless it is the same class."""
    if isinstance(plain, dict) and (weight is None or getattr(weight, "__name__", weight) == plain["name"]):
        recipe = stored_recipe("weight", plain, weight, options)
        return recipe.cls, recipe.options
    if weight is not None:
        return weight, options
    if plain is None:
        raise ValueError(f"{path} had a weight schedule, which a file cannot hold: pass weight= again")
    return plain, options


def _stored_encoder(path: PathLike, saved: dict[str, Any], encoder: Any, options: Options) -> tuple[Any, Options]:
    features = saved["features"]
    if features is None:
        if encoder is None:
            raise ValueError(f"{path} had a module as its encoder, which a file cannot hold: pass encoder= again")
        return encoder, options
    name = features["encoder"]
    if isinstance(encoder, nn.Module) or (encoder is not None and name is None):
        raise ValueError("drop encoder=: the file holds its own, and a term's module goes in terms=")
    if name is None:
        return None, options
    plain = {"name": name, "registered": saved["encoder_is_registered"], "options": features["encoder_options"]}
    recipe = stored_recipe("encoder", plain, encoder, options)
    return recipe.cls, recipe.options
