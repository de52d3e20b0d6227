"""Finding plugins: built in, installed under the ``explore_plugins`` entry points, or registered by hand."""

import warnings
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

import pluggy

import explore_plugins

from . import hookspecs

# kind -> (hook, public name of the base class)
KINDS = {
    "bonus": ("explore_bonuses", "Bonus"),
    "normalizer": ("explore_normalizers", "Normalizer"),
    "weight": ("explore_weights", "Weight"),
    "posterior": ("explore_posteriors", "Posterior"),
    "noise": ("explore_noises", "Noise"),
    "model": ("explore_models", "DynamicsModel"),
    "rollout": ("explore_rollouts", "Rollout"),
    "encoder": ("explore_encoders", "Encoder"),
    "controller": ("explore_controllers", "Controller"),
    "cost": ("explore_costs", "Cost"),
}
_PARTS = ("weight", "encoder", "controller", "cost")  # whose bare names yield to those of the other kinds


def register(plugin: object) -> None:
    """Add a module or object whose ``@hookimpl`` functions offer plugins.

    One of the same name is replaced, so that a notebook cell can run again. A plugin that is
    faulty, or whose names are taken, raises and leaves the registry as it was.
    """
    manager = _manager()
    name = getattr(plugin, "__name__", None) or f"{type(plugin).__module__}.{type(plugin).__qualname__}"
    previous = manager.unregister(name=name)
    try:
        _add(manager, plugin, name)
        for kind in KINDS:
            for offered, offers in _offers(kind).items():
                if name in offers:
                    _only(kind, offered, offers)
    except Exception:
        manager.unregister(name=name)
        if previous is not None:
            manager.register(previous, name)
        raise


def available(kind: str) -> list[str]:
    """The names of one kind of plugin, such as ``"bonus"``."""
    return sorted(_offers(kind))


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


def base_class(kind: str) -> type:
    """The class that every plugin of a kind extends."""
    return getattr(explore_plugins, KINDS[kind][1])


def locate(text: str, kinds: Iterable[str] = KINDS) -> tuple[str, str]:
    """Read ``name`` or ``kind:name`` as a kind among ``kinds``, and a name."""
    known = [(kind, name) for kind in kinds for name in available(kind)]
    found = [(kind, name) for kind, name in known if text in (name, f"{kind}:{name}")]
    strategies = [(kind, name) for kind, name in found if kind not in _PARTS]
    found = strategies or found
    if len(found) == 1:
        return found[0]
    problem = "ambiguous" if found else "unknown"
    raise ValueError(f"{problem} name {text!r}; choose from {', '.join(map(':'.join, found or known))}")


@cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    _add(manager, import_module(".builtin", __package__), "built-ins")
    for entry in entry_points(group=hookspecs.PROJECT):
        name = entry.value
        if manager.has_plugin(name):
            continue
        try:
            _add(manager, _as_plugin(entry.name, entry.load()), name)
        except Exception as error:
            manager.unregister(name=name)
            warnings.warn(f"plugin {entry.name!r} ({name}) was skipped: {error!r}", stacklevel=2)
    return manager


def _as_plugin(name: str, loaded: object) -> object:
    """An entry point may name one class, which is then offered under the entry point's name."""
    if isinstance(loaded, type):
        for kind, (hook, _) in KINDS.items():
            if issubclass(loaded, base_class(kind)) and not hasattr(loaded, hook):
                plugin = ModuleType(name)
                setattr(plugin, hook, hookspecs.hookimpl(lambda: {name: loaded}))
                return plugin
    return loaded


def _add(manager: pluggy.PluginManager, plugin: object, name: str) -> None:
    """Register a plugin, and try its hooks, so that a fault is laid at the right door."""
    manager.register(plugin, name)
    hooks = {hook: kind for kind, (hook, _) in KINDS.items()}
    own = [
        (caller, impl)
        for caller in manager.get_hookcallers(plugin) or []
        for impl in caller.get_hookimpls()
        if impl.plugin is plugin
    ]
    if not own or any(caller.name not in hooks and not impl.optionalhook for caller, impl in own):
        raise ValueError(
            f"plugin {name} must have @hookimpl functions named among {', '.join(hooks)}. "
            "An entry point may instead name a subclass of explore_plugins.Bonus, or of another base class"
        )
    for caller, impl in own:
        offered = impl.function() if caller.name in hooks else None  # an optional hook may be a later release's
        if offered is None:
            continue
        if not isinstance(offered, dict) or not all(isinstance(key, str) for key in offered):
            raise TypeError(f"{caller.name} of plugin {name} must return {{name: class}}, not {offered!r}")
        for cls in offered.values():
            _require_subclass(hooks[caller.name], cls)


def _offers(kind: str) -> dict[str, dict[str, type]]:
    """name -> {plugin that offers it: class}"""
    if kind not in KINDS:
        raise ValueError(f"unknown kind {kind!r}; choose from {', '.join(KINDS)}")
    offers: dict[str, dict[str, type]] = {}
    for impl in getattr(_manager().hook, KINDS[kind][0]).get_hookimpls():
        for name, cls in (impl.function() or {}).items():
            offers.setdefault(name, {})[impl.plugin_name] = cls
    return offers


def _only(kind: str, name: str, offers: dict[str, type]) -> type:
    if len(set(offers.values())) > 1:
        rivals = " and ".join(f"{plugin} ({cls.__qualname__})" for plugin, cls in offers.items())
        raise ValueError(f"the {kind} {name!r} is offered by both {rivals}; rename or remove one")
    return next(iter(offers.values()))


def _require_subclass(kind: str, cls: Any) -> None:
    base = base_class(kind)
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise TypeError(f"a {kind} is a name or a subclass of explore_plugins.{base.__name__}, not {cls!r}")
