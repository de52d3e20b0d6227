"""Reading the values of the command's flags."""

import ast
from typing import Any

_WORDS = {"true": True, "false": False, "null": None}


def parse_pairs(pairs: list[str] | None) -> dict[str, Any]:
    """``a.b=[1, 2]`` gives ``{"a": {"b": [1, 2]}}``. A value that is no Python literal is a string."""
    parsed: dict[str, Any] = {}
    for pair in pairs or []:
        path, equals, text = pair.partition("=")
        *parents, key = path.split(".")
        target = parsed
        for parent in parents:
            target = target.setdefault(parent, {}) if isinstance(target, dict) else target
        if not equals or not key:
            raise ValueError(f"expected KEY=VALUE, not {pair!r}")
        if not isinstance(target, dict) or key in target:
            raise ValueError(f"{path} is set twice")
        try:
            target[key] = _WORDS[text] if text in _WORDS else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            target[key] = text
    return parsed


def parse_wrappers(texts: list[str] | None) -> list[Any]:
    """``a.B`` and ``a.B(c=1)`` as an RL Zoo config lists them."""
    return [_with_keywords(text) if "(" in text else text for text in texts or []]


def _with_keywords(text: str) -> dict[str, Any]:
    name, _, arguments = text.partition("(")
    try:
        call: Any = ast.parse(f"f({arguments}", mode="eval").body
        if call.args:
            raise ValueError
        return {name: {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}}
    except (ValueError, SyntaxError, AttributeError):
        raise ValueError(f"expected module.Class(key=value), with literals as values, not {text!r}") from None
