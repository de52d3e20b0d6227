"""Integrating equations of motion."""

from collections.abc import Callable

import numpy as np

Derivative = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of a state under a control


def runge_kutta(derivative: Derivative, state: np.ndarray, control: np.ndarray, h: float) -> np.ndarray:
    """The change over a time h, by the classical fourth-order method."""
    k1 = derivative(state, control)
    k2 = derivative(state + h / 2 * k1, control)
    k3 = derivative(state + h / 2 * k2, control)
    k4 = derivative(state + h * k3, control)
    return h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
