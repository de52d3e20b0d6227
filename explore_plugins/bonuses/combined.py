"""Bonuses that are made of others: the base class, sums and products."""

import inspect
from functools import cached_property, partial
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
from ..trees import fetched
from .assembly import Assembly
from .base import Bonus, Staged, StagedArray, staged


def _as_keywords(term: Any) -> dict[str, Any]:
    """A term may be given as its weight alone."""
    return term if isinstance(term, dict) else {"weight": term}


def _by_label(terms: Any) -> Any:
    """A list gives each term the weight 1, and a class is labelled by its name."""
    if isinstance(terms, list | tuple):
        terms = dict.fromkeys(terms, 1)
    if not isinstance(terms, dict):
        return terms
    labelled = {}
    for key, given in terms.items():
        if isinstance(key, type):
            labelled[key.__name__] = {"bonus": key, **_as_keywords(given)}
        else:
            labelled[key] = given
    return labelled


Terms = Annotated[
    Annotated[dict[str, float | dict[str, Any]], Field(min_length=1, max_length=32)] | None,
    BeforeValidator(_by_label),
    Field(description="a dict from each bonus's name to its weight, or to its keywords"),
]


class Term(nn.Module):
    """A bonus, brought to a steady size by a normalizer of its own."""

    def __init__(self, context: Context, weight: float, **keywords: Any) -> None:
        super().__init__()
        assembly = Assembly.of(**keywords)
        self.weight = weight
        self.bonus = assembly.build_bonus(context)
        self.normalizer = assembly.normalizer.build()
        self.scaled = False
        self.scores: list[np.ndarray] = []  # since the last update

    def staged_score(self, batch: Batch) -> tuple[torch.Tensor | None, Any]:
        """The scores are None until the bonus is ready."""
        bonus = self.bonus
        if not bonus.ready:
            return None, partial(bonus.remember, batch)
        return staged(bonus, batch)

    def update(self, batch: Batch) -> dict[str, float]:
        metrics = self.bonus.update(batch) or {}
        if not self.scores and self.bonus.ready and not self.bonus.is_episodic:
            with torch.no_grad():
                self.scores = [self.bonus.eval().score(batch).double().numpy(force=True).ravel()]
        if self.scores:
            scores = np.concatenate(self.scores)
            self.scores = []
            self.scaled = True
            rewards = batch.given.reward.ravel().astype(np.float64)
            self.normalizer.update(scores, rewards, batch.given.terminated.ravel())
            metrics = {**metrics, "score_median": float(np.median(scores))}
        return metrics

    def get_extra_state(self) -> dict[str, Any]:
        return {
            "normalizer": self.normalizer.state_dict(),
            "scaled": self.scaled,
            "scores": list(self.scores),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.normalizer.load_state_dict(state["normalizer"])
        self.scaled = state["scaled"]
        self.scores = list(state["scores"])


class CombinedBonus(Bonus):
    """Joins several bonuses, each of which is first divided by its recent median. Write ``combine``.

    :param context: as for any ``Bonus``
    """

    default_normalizer = "log-median"

    def __init__(self, context: Context, *, terms: Terms = None) -> None:
        super().__init__(context)
        settings = self.options_for(context.observation_space, False, self.complete_options({"terms": terms}))["terms"]
        shared: dict[str, Any] = {}
        if context is not context.unencoded:  # so every term shares the features of this bonus's encoder
            shared = {"encoder": None, "encoder_options": None}
        self.labels = list(settings)
        built = [Term(context, **keywords | shared) for keywords in settings.values()]
        self.terms: Any = nn.ModuleList(built)
        self.listed_terms = tuple(built)  # several times quicker to go through
        self.episodic_terms = np.array([term.bonus.is_episodic for term in built])
        self.is_episodic = bool(self.episodic_terms.any())
        self.can_steer = all(term.bonus.can_steer for term in built)

    @staticmethod
    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The scores, (steps, envs).

        :param values: the terms' normalised scores, (steps, envs, terms)
        :param weights: one for each term
        """
        raise NotImplementedError("a CombinedBonus must define combine(values, weights)")

    @staticmethod
    def default_terms(observation_space: gym.Space, off_policy: bool) -> list[str] | dict[str, Any]:
        """The bonuses to join if the user names none, as ``terms`` takes them.

        :param observation_space: of what the bonus sees
        :param off_policy: whether transitions will be replayed
        """
        return ["rnd", "e3b"]

    def term_weights(self) -> np.ndarray:
        """The weights that ``combine`` is given: by default the user's."""
        return np.array([term.weight for term in self.listed_terms])

    @staticmethod
    def complete_options(options: dict[str, Any]) -> dict[str, Any]:
        """Check each term, and fill in its defaults."""
        terms = {label: _complete_term(label, given) for label, given in (options["terms"] or {}).items()}
        return options | {"terms": terms or None}

    @classmethod
    def options_for(cls, space: gym.Space, off_policy: bool, options: dict[str, Any]) -> dict[str, Any]:
        """The terms, with all that is chosen by the space filled in."""
        given = options["terms"]
        if not given:
            given = cls.complete_options({"terms": _by_label(cls.default_terms(space, off_policy))})["terms"]
        terms = {}
        for label, term in given.items():
            keywords = {key: value for key, value in term.items() if key != "weight"}
            terms[label] = term | Assembly.of(**keywords).for_space(space, off_policy).keywords()
        return {"terms": terms}

    @property
    def ready(self) -> bool:
        return all(term.scaled for term in self.listed_terms)

    @cached_property
    def has_memory(self) -> bool:
        return any(term.bonus.has_memory for term in self.terms)

    def staged_array(self, batch: Batch) -> StagedArray:
        terms = self.listed_terms
        tensors, rememberers = zip(*(term.staged_score(batch) for term in terms), strict=True)
        values = np.zeros((*batch.shape, len(terms)))
        scored = []
        for index, (term, scores) in enumerate(zip(terms, fetched(*tensors), strict=True)):
            if scores is not None:
                scores = scores.astype(np.float64)
                values[..., index] = term.normalizer.normalize(scores)
                scored.append((term, scores))

        def remember() -> None:
            for each in rememberers:
                each()
            valid = batch.given.valid
            if not batch.frozen and np.count_nonzero(valid):
                for term, scores in scored:
                    term.scores.append(scores[valid])

        return np.asarray(self.combine(values, self.term_weights())), remember

    def staged_score(self, batch: Batch) -> Staged:
        scores, remember = self.staged_array(batch)
        return self.context.tensor(scores), remember

    def update(self, batch: Batch) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for label, term in zip(self.labels, self.terms, strict=True):
            metrics |= {f"{label}/{name}": value for name, value in term.update(batch).items()}
        return metrics

    def forget_features(self) -> None:
        for term in self.terms:
            term.bonus.forget_features()


def _complete_term(label: str, given: float | dict[str, Any]) -> dict[str, Any]:
    loose = {"bonus": label, "normalizer": "median", **_as_keywords(given)}
    weight = checked(f"the weight of term {label!r}", NonNegative, loose.pop("weight", 1.0))
    named = {key: loose.pop(key) for key in inspect.signature(Assembly.of).parameters if key in loose}
    with other_keywords("a term also takes bonus, weight, normalizer, encoder and their options", last=True):
        return {"weight": weight, **Assembly.of(**named, loose_options=loose).keywords()}


class Sum(CombinedBonus):
    """Σ weight × term, where a term is a bonus's score over its recent median."""

    purpose = "rewarding what any of several bonuses finds new"

    @staticmethod
    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return values @ weights


class Product(CombinedBonus):
    """Π term ^ weight, where a term is a bonus's score over its recent median (Henaff et al. 2023)."""

    purpose = "rewarding only what several bonuses all find new"

    @staticmethod
    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if not np.count_nonzero(values < 0):
            return (values**weights).prod(-1)
        signs = np.where((values < 0) & (weights % 2 != 0), -1, 1)
        return (signs * np.abs(values) ** weights).prod(-1)
