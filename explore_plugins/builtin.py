"""The kinds of plugin, and the built-ins of each. They come in by an entry point and by hooks, as anyone's do."""

from .bonuses.auto import Auto
from .bonuses.base import Bonus
from .bonuses.combined import Product, Sum
from .bonuses.complexity_gain import ComplexityGain
from .bonuses.counts import Counts
from .bonuses.e3b import E3B
from .bonuses.etd import ETD
from .bonuses.feature_counts import FeatureCounts
from .bonuses.frontier import Frontier
from .bonuses.hash_counts import HashCounts
from .bonuses.icm import ICM
from .bonuses.max_info import MaxInfo
from .bonuses.model_bonus import L2, Disagreement, GPGain
from .bonuses.pseudo_counts import NGU, PseudoCounts
from .bonuses.re3 import RE3
from .bonuses.rnd import RND
from .bonuses.vime import Vime, VimePaper
from .bonuses.visits import FirstVisit, NovelD, Ride
from .cells.base import Cells
from .cells.exact import Exact
from .cells.scenes import Scenes
from .cells.thumbnails import Thumbnails
from .cells.tiles import Tiles
from .encoders.base import Encoder
from .encoders.inverse_dynamics import InverseDynamics
from .encoders.temporal_distance import TemporalDistance
from .encoders.untrained import Identity as IdentityEncoder
from .encoders.untrained import Random
from .models.base import DynamicsModel
from .models.bnn import BNN
from .models.cvae import CVAE
from .models.ensemble import Ensemble, Gaussian
from .models.gp import GP
from .models.latent_bnn import LatentBNN
from .models.mechanical import Mechanical
from .models.mlp import MLP
from .noises.base import Noise
from .noises.colored import ColoredNoise
from .normalizers.base import Normalizer
from .normalizers.scales import Identity, LogMedian, MaxDecay, Median, Std
from .plugins.registry import Kind, hookimpl
from .posteriors.base import Posterior
from .posteriors.bayes import Bayes
from .posteriors.bootstrap import Bootstrap
from .posteriors.hypermodel import Hypermodel
from .rollouts.base import Rollout
from .rollouts.particles import Particles
from .search.controllers.base import Controller
from .search.controllers.standard import MLP as MLPController
from .search.controllers.standard import RBF, Linear
from .search.costs.base import Cost
from .search.costs.saturating import SaturatingCost
from .search.planners.base import Planner
from .search.planners.evolution import Evolution
from .search.planners.guided import Guided
from .search.planners.moments import Moments
from .search.planners.particles import Particles as ParticlePlanner
from .simulators.atari import AtariSimulator
from .simulators.base import Simulator
from .simulators.physics import DMControlSimulator, MujocoSimulator, RoboticsSimulator, WholeMujocoSimulator
from .simulators.python import PythonSimulator
from .simulators.replay import ReplaySimulator
from .weights.auto import AutoWeight
from .weights.base import Weight

KINDS = {
    "bonus": Kind("explore_bonuses", Bonus, "strategies that add an intrinsic reward"),
    "normalizer": Kind("explore_normalizers", Normalizer, "what keeps a bonus at a steady size"),
    "weight": Kind("explore_weights", Weight, "how much a bonus counts beside the task's reward", is_part=True),
    "posterior": Kind("explore_posteriors", Posterior, "strategies that give DQN a Thompson policy"),
    "noise": Kind("explore_noises", Noise, "strategies that change the action noise"),
    "model": Kind("explore_models", DynamicsModel, "dynamics models, for bonuses, imagined rollouts and policy search"),
    "rollout": Kind("explore_rollouts", Rollout, "how a model imagines trajectories"),
    "encoder": Kind("explore_encoders", Encoder, "the features that a bonus sees", is_part=True),
    "planner": Kind("explore_planners", Planner, "how policy search improves a controller", is_part=True),
    "controller": Kind("explore_controllers", Controller, "the policies that policy search trains", is_part=True),
    "cost": Kind("explore_costs", Cost, "what policy search minimises", is_part=True),
    "cells": Kind("explore_cells", Cells, "what counts as the same place in a search", is_part=True),
    "simulator": Kind("explore_simulators", Simulator, "how a search saves an env and returns to it", is_part=True),
}


@hookimpl
def explore_bonuses() -> dict[str, type]:
    return {
        "auto": Auto,
        "frontier": Frontier,
        "vime": Vime,
        "vime-paper": VimePaper,
        "l2": L2,
        "complexity-gain": ComplexityGain,
        "gp-gain": GPGain,
        "disagreement": Disagreement,
        "max-info": MaxInfo,
        "rnd": RND,
        "icm": ICM,
        "ride": Ride,
        "e3b": E3B,
        "etd": ETD,
        "noveld": NovelD,
        "first-visit": FirstVisit,
        "re3": RE3,
        "ngu": NGU,
        "pseudo-counts": PseudoCounts,
        "counts": Counts,
        "feature-counts": FeatureCounts,
        "hash-counts": HashCounts,
        "sum": Sum,
        "product": Product,
    }


@hookimpl
def explore_normalizers() -> dict[str, type]:
    return {
        "log-median": LogMedian,
        "median": Median,
        "max-decay": MaxDecay,
        "std": Std,
        "none": Identity,
    }


@hookimpl
def explore_weights() -> dict[str, type]:
    return {"auto": AutoWeight}


@hookimpl
def explore_models() -> dict[str, type]:
    return {
        "mlp": MLP,
        "gaussian": Gaussian,
        "ensemble": Ensemble,
        "bnn": BNN,
        "latent-bnn": LatentBNN,
        "cvae": CVAE,
        "gp": GP,
        "mechanical": Mechanical,
    }


@hookimpl
def explore_posteriors() -> dict[str, type]:
    return {"bootstrap": Bootstrap, "bayes": Bayes, "hypermodel": Hypermodel}


@hookimpl
def explore_noises() -> dict[str, type]:
    return {"colored-noise": ColoredNoise}


@hookimpl
def explore_rollouts() -> dict[str, type]:
    return {"particles": Particles}


@hookimpl
def explore_planners() -> dict[str, type]:
    return {"particles": ParticlePlanner, "moments": Moments, "guided": Guided, "evolution": Evolution}


@hookimpl
def explore_encoders() -> dict[str, type]:
    return {
        "identity": IdentityEncoder,
        "random": Random,
        "inverse-dynamics": InverseDynamics,
        "temporal-distance": TemporalDistance,
    }


@hookimpl
def explore_controllers() -> dict[str, type]:
    return {"rbf": RBF, "linear": Linear, "mlp": MLPController}


@hookimpl
def explore_costs() -> dict[str, type]:
    return {"saturating": SaturatingCost}


@hookimpl
def explore_cells() -> dict[str, type]:
    return {"tiles": Tiles, "exact": Exact, "scenes": Scenes, "thumbnails": Thumbnails}


@hookimpl
def explore_simulators() -> dict[str, type]:
    return {
        "python": PythonSimulator,
        "ale": AtariSimulator,
        "mujoco": MujocoSimulator,
        "mujoco-whole": WholeMujocoSimulator,
        "robotics": RoboticsSimulator,
        "dm-control": DMControlSimulator,
        "replay": ReplaySimulator,
    }
