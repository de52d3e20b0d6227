"""Finding plugins: those installed under the ``explore_plugins`` entry points, and those registered by hand.

The built-ins come in by an entry point too, and declare the kinds of plugin.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

import pluggy

PROJECT = "explore_plugins"
BUILT_INS = "built-ins"  # their entry point's name
hookimpl = pluggy.HookimplMarker(PROJECT)


@dataclass(frozen=True)
class Kind:
    """A kind of plugin."""

    hook: str  # which returns {name: class}
    base: type  # which every plugin of the kind extends
    role: str  # in a few words, for `explore-plugins list`
    is_part: bool = False  # of a strategy, so that its bare names yield to those of other kinds


def register(plugin: object) -> None:
    """Add plugins by hand. A faulty one, or one whose names are taken, raises and leaves the registry as it was.

    :param plugin: a module or object whose ``@hookimpl`` functions offer classes. It replaces one of the same name, so
        that a notebook cell can run again
    """
    manager = _manager()
    name = getattr(plugin, "__name__", f"{type(plugin).__module__}.{type(plugin).__qualname__}")
    previous = manager.unregister(name=name)
    try:
        _add(manager, plugin, name)
        for kind in kinds():
            for offered, offers in _offers(kind).items():
                if name in offers:
                    _only(kind, offered, offers)
    except Exception:
        manager.unregister(name=name)
        if previous is not None:
            manager.register(previous, name)
        raise


def kinds() -> dict[str, Kind]:
    """Every kind of plugin, by name."""
    return _built_ins().KINDS


def available(kind: str) -> list[str]:
    """The names of the plugins of one kind.

    :param kind: such as ``"bonus"``
    """
    return sorted(_offers(kind))


def plugin_class(kind: str, name: str) -> Any:
    """The class that a name stands for, to subclass it.

    :param kind: such as ``"bonus"``
    :param name: one of ``available(kind)``
    """
    return resolve(kind, name)


def resolve(kind: str, plugin: str | type) -> type:
    """The class that a name stands for. A class stands for itself."""
    if not isinstance(plugin, str):
        _require_subclass(kind, plugin)
        return plugin
    offers = _offers(kind)
    if plugin not in offers:
        raise ValueError(f"unknown {kind} {plugin!r}; choose from {', '.join(sorted(offers))}")
    return _only(kind, plugin, offers[plugin])


def name_of(kind: str, cls: type) -> str | None:
    """The name under which a class is registered, if it is."""
    return next((name for name, offers in _offers(kind).items() if cls in offers.values()), None)


def kind_of(cls: object) -> str | None:
    """The kind whose base class it extends, if any."""
    return next((name for name, kind in kinds().items() if isinstance(cls, type) and issubclass(cls, kind.base)), None)


def locate_all(text: str, among: Iterable[str] | None = None) -> list[tuple[str, str]]:
    """Every kind and name that ``name`` or ``kind:name`` may stand for. By default, they may be of any kind."""
    known = [(kind, name) for kind in among or kinds() for name in available(kind)]
    found = [(kind, name) for kind, name in known if text in (name, f"{kind}:{name}")]
    if not found:
        raise ValueError(f"unknown name {text!r}; choose from {', '.join(map(':'.join, known))}")
    return found


def locate(text: str, among: Iterable[str] | None = None) -> tuple[str, str]:
    """The one of ``locate_all`` that is meant. A strategy goes before a part of the same name."""
    found = locate_all(text, among)
    strategies = [(kind, name) for kind, name in found if not kinds()[kind].is_part]
    if strategies:
        found = strategies
    if len(found) > 1:
        raise ValueError(f"ambiguous name {text!r}; choose from {', '.join(map(':'.join, found))}")
    return found[0]


@cache
def _built_ins() -> Any:
    for entry in entry_points(group=PROJECT, name=BUILT_INS):
        return entry.load()
    raise ImportError(
        "explore-plugins finds its strategies by an entry point, which is not installed: run `pip install .` in its "
        "folder, or for a checkout `pip install -e .`"
    )


@cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(PROJECT)
    _add(manager, _built_ins(), BUILT_INS)
    for entry in entry_points(group=PROJECT):
        if entry.name == BUILT_INS or manager.has_plugin(entry.value):
            continue
        try:
            _add(manager, _as_plugin(entry.name, entry.load()), entry.value)
        except Exception as error:
            manager.unregister(name=entry.value)
            warnings.warn(f"plugin {entry.name!r} ({entry.value}) was skipped: {error!r}", stacklevel=2)
    return manager


def _as_plugin(name: str, loaded: object) -> object:
    """An entry point may name one class, which is then offered under the entry point's name."""
    kind = kind_of(loaded)
    if kind is None or hasattr(loaded, kinds()[kind].hook):
        return loaded
    plugin = ModuleType(name)
    setattr(plugin, kinds()[kind].hook, hookimpl(lambda: {name: loaded}))
    return plugin


def _add(manager: pluggy.PluginManager, plugin: object, name: str) -> None:
    """Register a plugin, and try its hooks, so that a fault is laid at the right door."""
    manager.register(plugin, name)
    hooks = {kind.hook: key for key, kind in kinds().items()}
    own = [
        (caller.name, impl)
        for caller in manager.get_hookcallers(plugin) or []
        for impl in caller.get_hookimpls()
        if impl.plugin is plugin
    ]
    if not own or any(hook not in hooks and not impl.optionalhook for hook, impl in own):
        raise ValueError(
            f"plugin {name} must have @hookimpl functions named among {', '.join(hooks)}. "
            "An entry point may instead name a subclass of explore_plugins.Bonus, or of another base class"
        )
    for hook, impl in own:
        if hook not in hooks:  # an optional hook may be a later release's
            continue
        offered = impl.function()
        if offered is None:
            continue
        if not isinstance(offered, dict) or not all(isinstance(key, str) for key in offered):
            raise TypeError(f"{hook} of plugin {name} must return {{name: class}}, not {offered!r}")
        for cls in offered.values():
            _require_subclass(hooks[hook], cls)


def _offers(kind: str) -> dict[str, dict[str, type]]:
    """name -> {plugin that offers it: class}"""
    if kind not in kinds():
        raise ValueError(f"unknown kind {kind!r}; choose from {', '.join(kinds())}")
    offers: dict[str, dict[str, type]] = {}
    for impl in getattr(_manager().hook, kinds()[kind].hook).get_hookimpls():
        for name, cls in (impl.function() or {}).items():
            offers.setdefault(name, {})[impl.plugin_name] = cls
    return offers


def _only(kind: str, name: str, offers: dict[str, type]) -> type:
    if len(set(offers.values())) > 1:
        rivals = " and ".join(f"{plugin} ({cls.__qualname__})" for plugin, cls in offers.items())
        raise ValueError(f"the {kind} {name!r} is offered by both {rivals}; rename or remove one")
    return next(iter(offers.values()))


def _require_subclass(kind: str, cls: Any) -> None:
    base = kinds()[kind].base
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise TypeError(f"a {kind} is a name or a subclass of explore_plugins.{base.__name__}, not {cls!r}")
