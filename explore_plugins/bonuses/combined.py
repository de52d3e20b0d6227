"""Weighted sums and products of bonuses."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from pydantic import BeforeValidator, Field
from torch import nn

from ..data.batch import Batch
from ..options import NonNegative, checked
from ..plugins.context import Context
from ..plugins.recipe import other_keywords
from ..weights.fade import Fade
from .assembly import Assembly
from .base import StagedBonus, Visit

Terms = Annotated[
    Annotated[dict[str, float | dict[str, Any]], Field(min_length=1, max_length=32)] | None,
    BeforeValidator(lambda terms: dict.fromkeys(terms, 1) if isinstance(terms, list | tuple) else terms),
    Field(description="name -> its weight, or its keywords; by default rnd and e3b"),
]


class Term(nn.Module):
    """A bonus, brought to a steady size by a normalizer of its own."""

    def __init__(self, context: Context, weight: float, **keywords: Any) -> None:
        super().__init__()
        assembly = Assembly.of(**keywords)
        self.weight, self.bonus, self.normalizer = weight, assembly.build_bonus(context), assembly.normalizer.build()
        self.fade = Fade(self.normalizer)
        self.scaled = False
        self.scores: list[np.ndarray] = []  # since the last update

    def visit(self, batch: Batch) -> tuple[np.ndarray, Callable[[], None]]:
        if not self.bonus.ready:
            return np.zeros(batch.raw.valid.shape), lambda: self.bonus.remember(batch)
        tensor, remember = self.bonus._visit(batch)
        scores = tensor.double().numpy(force=True)

        def commit() -> None:
            remember()
            if batch._plain._teaches and batch.raw.valid.any():
                self.scores.append(scores[batch.raw.valid])

        return self.normalizer.normalize(scores) * self.fade.volume, commit

    def update(self, batch: Batch) -> dict[str, float]:
        metrics = self.bonus.update(batch) or {}
        if not self.scores and self.bonus.ready and not self.bonus._episodic:
            with torch.no_grad():
                self.scores = [self.bonus.eval().score(batch).double().numpy(force=True).ravel()]
        if self.scores:
            scores, self.scores, self.scaled = np.concatenate(self.scores), [], True
            rewards = batch.raw.reward.ravel().astype(np.float64)
            self.normalizer.update(scores, rewards, batch.raw.terminated.ravel())
            self.fade.update(rewards, batch.raw.terminated.ravel())
            metrics = {**metrics, "score_median": float(np.median(scores))}
        return metrics

    def get_extra_state(self) -> dict[str, Any]:
        return {
            "normalizer": self.normalizer.state_dict(),
            "fade": self.fade.state_dict(),
            "scaled": self.scaled,
            "scores": list(self.scores),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.normalizer.load_state_dict(state["normalizer"])
        if "fade" in state:
            self.fade.load_state_dict(state["fade"])
        else:
            self.fade.take_from(self.normalizer)
        self.scaled, self.scores = state["scaled"], list(state["scores"])


class Combined(StagedBonus):
    default_normalizer = "log-median"

    def __init__(self, context: Context, *, terms: Terms = None) -> None:
        super().__init__(context)
        settings = self.complete_options({"terms": terms})["terms"]
        shared = {} if context is context._plain else {"encoder": None, "encoder_options": None}
        self.labels = list(settings)
        self.terms: Any = nn.ModuleList(Term(context, **keywords | shared) for keywords in settings.values())

    @staticmethod
    def complete_options(options: dict[str, Any]) -> dict[str, Any]:
        """Check each term, and fill in its defaults."""
        terms = {}
        for label, given in (options["terms"] or {"rnd": 1, "e3b": 1}).items():
            loose = {"bonus": label, "normalizer": "median"} | (given if isinstance(given, dict) else {"weight": given})
            weight = checked(f"the weight of term {label!r}", NonNegative, loose.pop("weight", 1.0))
            named = {key: loose.pop(key) for key in inspect.signature(Assembly.of).parameters if key in loose}
            with other_keywords("a term also takes bonus, weight, normalizer, encoder and their options", last=True):
                terms[label] = {"weight": weight, **Assembly.of(**named, loose_options=loose).keywords()}
        return {"terms": terms}

    @staticmethod
    def options_for(space: gym.Space, off_policy: bool, options: dict[str, Any]) -> dict[str, Any]:
        """Complete options, with what each term chooses by the space filled in."""
        terms = {}
        for label, term in options["terms"].items():
            keywords = {key: value for key, value in term.items() if key != "weight"}
            terms[label] = term | Assembly.of(**keywords).for_space(space, off_policy).keywords()
        return {"terms": terms}

    @staticmethod
    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Over the last axis."""
        raise NotImplementedError

    def term_weights(self) -> np.ndarray:
        return np.array([term.weight for term in self.terms])

    @property
    def ready(self) -> bool:
        return all(term.scaled for term in self.terms)

    def update(self, batch: Batch) -> dict[str, float]:
        pairs = zip(self.labels, self.terms, strict=True)
        return {f"{label}/{name}": value for label, term in pairs for name, value in term.update(batch).items()}

    def _forget(self) -> None:
        for term in self.terms:
            term.bonus._forget()

    @property
    def _episodic(self) -> bool:
        return any(term.bonus._episodic for term in self.terms)

    def _visit(self, batch: Batch) -> Visit:
        values, commits = zip(*(term.visit(batch) for term in self.terms), strict=True)

        def commit() -> None:
            for each in commits:
                each()

        return torch.from_numpy(self.combine(np.stack(values, -1), self.term_weights())), commit


class Sum(Combined):
    """Σ weight × term, where a term is a bonus's score over its recent median."""

    @staticmethod
    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return values @ weights


class Product(Combined):
    """Π term ^ weight, where a term is a bonus's score over its recent median (Henaff et al. 2023)."""

    @staticmethod
    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.prod(np.abs(values) ** weights * np.where((values < 0) & (weights % 2 != 0), -1, 1), -1)
