"""Can the agent swing a pole up, when only the top pays? (Houthooft et al. 2016)

The paper's task runs in Box2D, whose coarse steps drain the pole's energy. This takes the same steps, in NumPy.
"""

import numpy as np
from gymnasium import spaces

from .batched import Copies, ManyCopies, OneCopy

_DT = 0.05
_GRAVITY = 10.0
_FORCE = 10.0  # newtons, at an action of 1
_CART_MASS = 1.0
_POLE_MASS = 0.1
_POLE_INERTIA = _POLE_MASS * (1**2 + 0.1**2) / 12  # of a plate of 1 m by 0.1 m, about its centre
_HALF_POLE = 0.5
_TRACK = 3.0
_POSITION_ITERATIONS = 3
_SLOP = 0.005  # the gap at a joint that Box2D lets pass


class SwingUps(Copies):
    """``places`` and ``speeds`` have the rows: the cart's x, the x and y of the pole's centre, and the pole's angle.

    The angle counts anticlockwise from upright, and y from the hinge.
    """

    def __init__(self, n: int) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,))
        self.action_space = spaces.Box(-1, 1, (1,))
        self.places = np.zeros((4, n))
        self.speeds = np.zeros((4, n))

    def reset(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        """As in the paper's code, the pole does not move with the cart, and the first step pulls them together."""
        x, speed, angle, rate = rng.uniform([-1, -2, np.pi - 1, -3], [1, 2, np.pi + 1, 3], (len(rows), 4)).T
        still = np.zeros(len(rows))
        self.places[:, rows] = x, -_HALF_POLE * np.sin(angle), _HALF_POLE * np.cos(angle), angle
        self.speeds[:, rows] = speed, still, still, rate

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.speeds[0] += _DT * _FORCE * actions[:, 0] / _CART_MASS
        self.speeds[2] -= _DT * _GRAVITY
        self._join_speeds()
        self.places += _DT * self.speeds
        self._join_places()
        off_track = np.abs(self.places[0]) > _TRACK
        upright = np.cos(self.places[3]) > 0.8
        return (upright & ~off_track).astype(float), off_track

    def observations(self) -> np.ndarray:
        return np.array([self.places[0], self.speeds[0], self.places[3], self.speeds[3]], np.float32).T.copy()

    def infos(self) -> dict[str, np.ndarray]:
        return {"place": np.array([self.places[0], np.cos(self.places[3])]).T}

    def _arm(self) -> tuple[np.ndarray, np.ndarray]:
        """From the pole's centre to its hinge."""
        return _HALF_POLE * np.sin(self.places[3]), -_HALF_POLE * np.cos(self.places[3])

    def _join_speeds(self) -> None:
        arm_x, arm_y = self._arm()
        cart, pole_x, pole_y, rate = self.speeds
        self.speeds += _closing_impulse(arm_x, arm_y, pole_x - rate * arm_y - cart, pole_y + rate * arm_x)

    def _join_places(self) -> None:
        is_open = np.ones(self.places.shape[1], bool)
        for _ in range(_POSITION_ITERATIONS):
            arm_x, arm_y = self._arm()
            gap_x = self.places[1] + arm_x - self.places[0]
            gap_y = self.places[2] + arm_y
            self.places += is_open * _closing_impulse(arm_x, arm_y, gap_x, gap_y)
            is_open &= np.hypot(gap_x, gap_y) > _SLOP
            if not is_open.any():
                return


def _closing_impulse(arm_x: np.ndarray, arm_y: np.ndarray, gap_x: np.ndarray, gap_y: np.ndarray) -> np.ndarray:
    """What the impulse at the hinge that closes a gap there, in place or in speed, does to the four rows."""
    xx = 1 / _CART_MASS + 1 / _POLE_MASS + arm_y**2 / _POLE_INERTIA
    xy = -arm_x * arm_y / _POLE_INERTIA
    yy = 1 / _POLE_MASS + arm_x**2 / _POLE_INERTIA
    determinant = xx * yy - xy**2
    push_x = (xy * gap_y - yy * gap_x) / determinant
    push_y = (xy * gap_x - xx * gap_y) / determinant
    turn = arm_x * push_y - arm_y * push_x
    return np.array([-push_x / _CART_MASS, push_x / _POLE_MASS, push_y / _POLE_MASS, turn / _POLE_INERTIA])


class SwingUp(OneCopy):
    task = SwingUps


class VectorSwingUp(ManyCopies):
    task = SwingUps
