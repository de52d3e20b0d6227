"""The hooks that a plugin implements. Each returns ``{name: class}``."""

import pluggy

PROJECT = "explore_plugins"
hookimpl = pluggy.HookimplMarker(PROJECT)
hookspec = pluggy.HookspecMarker(PROJECT)


@hookspec
def explore_bonuses() -> dict[str, type]:
    """Subclasses of ``Bonus``, by name."""
    return {}


@hookspec
def explore_normalizers() -> dict[str, type]:
    """Subclasses of ``Normalizer``, by name."""
    return {}


@hookspec
def explore_weights() -> dict[str, type]:
    """Subclasses of ``Weight``, by name."""
    return {}


@hookspec
def explore_models() -> dict[str, type]:
    """Subclasses of ``DynamicsModel``, by name."""
    return {}


@hookspec
def explore_posteriors() -> dict[str, type]:
    """Subclasses of ``Posterior``, by name."""
    return {}


@hookspec
def explore_noises() -> dict[str, type]:
    """Subclasses of ``Noise``, by name."""
    return {}


@hookspec
def explore_rollouts() -> dict[str, type]:
    """Subclasses of ``Rollout``, by name."""
    return {}


@hookspec
def explore_encoders() -> dict[str, type]:
    """Subclasses of ``Encoder``, by name."""
    return {}


@hookspec
def explore_controllers() -> dict[str, type]:
    """Subclasses of ``Controller``, by name."""
    return {}


@hookspec
def explore_costs() -> dict[str, type]:
    """Subclasses of ``Cost``, by name."""
    return {}
