"""A bonus with its encoder and its normalizer: what an explorer, or a term of a sum, is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import torch
from torch import nn

from ..data.batch import Batch
from ..encoders.base import ObservationEncoder
from ..encoders.fixed import Identity, Random, UsersModule
from ..encoders.inverse_dynamics import InverseDynamics
from ..normalizers.base import Normalizer
from ..plugins.context import Context
from ..plugins.recipe import Recipe, other_keywords
from ..plugins.registry import resolve
from ..plugins.signatures import all_options
from .base import Bonus, Visit

ENCODERS: dict[str, type[ObservationEncoder]] = {
    "identity": Identity,
    "random": Random,
    "inverse-dynamics": InverseDynamics,
}
Options = Mapping[str, Any] | None
EncoderLike = str | nn.Module | None


@dataclass(frozen=True)
class Assembly:
    """Every name and option is checked, and every default filled in."""

    bonus: Recipe
    normalizer: Recipe
    encoder: EncoderLike  # None for the plain features
    encoder_options: dict[str, Any]

    @classmethod
    def of(
        cls,
        bonus: str | type[Bonus],
        normalizer: str | type[Normalizer] | None = None,
        encoder: EncoderLike = "auto",
        options: Options = None,
        normalizer_options: Options = None,
        encoder_options: Options = None,
        loose_options: Options = None,
    ) -> "Assembly":
        with other_keywords("an encoder's, such as dim, go in encoder_options"):
            scorer = Recipe.of("bonus", bonus, options, **(loose_options or {}))
        shaper = Recipe.of("normalizer", normalizer or scorer.cls.default_normalizer, normalizer_options)
        encoder = scorer.cls.default_encoder if encoder == "auto" else encoder
        if encoder is None or isinstance(encoder, nn.Module):
            if encoder_options:
                raise ValueError("encoder_options are for encoder='random' or 'inverse-dynamics': name one")
            return cls(scorer, shaper, encoder, {})
        if not isinstance(encoder, str) or encoder not in ENCODERS:
            raise ValueError(f"unknown encoder {encoder!r}; choose from auto, {', '.join(ENCODERS)}, or pass a module")
        values = all_options(f"encoder {encoder!r}", ENCODERS[encoder], encoder_options)
        if encoder == scorer.cls.default_encoder:
            values |= {k: v for k, v in scorer.cls.default_encoder_options.items() if k not in (encoder_options or {})}
        return cls(scorer, shaper, encoder, values)

    def for_space(self, space: gym.Space, off_policy: bool) -> "Assembly":
        """With the options that the bonus chooses by the observation space filled in, so that files store them."""
        if not hasattr(self.bonus.cls, "options_for"):
            return self
        options = self.bonus.options | self.bonus.cls.options_for(space, off_policy, self.bonus.options)
        return replace(self, bonus=replace(self.bonus, options=options))

    def keywords(self) -> dict[str, Any]:
        """Those for which ``of`` gives this again, whatever becomes of the defaults."""
        return {
            "bonus": self.bonus.plugin,
            "normalizer": self.normalizer.plugin,
            "encoder": self.encoder,
            "options": self.bonus.options,
            "normalizer_options": self.normalizer.options,
            "encoder_options": self.encoder_options,
        }

    def build_bonus(self, context: Context) -> Bonus:
        if self.encoder is None:
            return self.bonus.build(context)
        if isinstance(self.encoder, str):
            encoder = ENCODERS[self.encoder](context._plain, **self.encoder_options)
        else:
            encoder = UsersModule(context._plain, self.encoder)
        return Encoded(encoder, self.bonus.build(encoder.encoded_context))


def describe(keywords: Mapping[str, Any]) -> str:
    """An assembly's keywords in a few words, such as ``sum(rnd, e3b on random)``."""
    bonus, encoder, terms = keywords["bonus"], keywords["encoder"], keywords["options"].get("terms")
    words = getattr(bonus, "__name__", bonus)
    if hasattr(resolve("bonus", bonus), "options_for") and terms:
        words += f"({', '.join(map(describe, terms.values()))})"
    if encoder is None:
        return words
    return f"{words} on {encoder if isinstance(encoder, str) else type(encoder).__name__}"


class Encoded(Bonus):
    """A bonus that sees an encoder's features. The encoder learns first."""

    def __init__(self, encoder: ObservationEncoder, bonus: Bonus) -> None:
        super().__init__(encoder.context)
        self.encoder, self.bonus = encoder, bonus

    @property
    def ready(self) -> bool:
        return self.encoder.ready and self.bonus.ready

    def score(self, batch: Batch) -> torch.Tensor:
        return self.bonus.score(self.encoder(batch))

    def update(self, batch: Batch) -> dict[str, float] | Any:
        metrics = self.encoder.update(batch._plain)
        if self.encoder.rescaled:
            self.bonus._forget()
        if type(self.bonus).update is Bonus.update:
            return metrics
        own = self.bonus.update(self.encoder(batch))
        return metrics | (own or {}) if isinstance(own, dict | None) else own

    def remember(self, batch: Batch) -> None:
        if self.encoder.ready:
            self.bonus.remember(self.encoder(batch))

    @property
    def _episodic(self) -> bool:
        return self.bonus._episodic

    def _visit(self, batch: Batch) -> Visit:
        return self.bonus._visit(self.encoder(batch))
