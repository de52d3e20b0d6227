"""The built-in strategies, offered through the same hooks as anyone else's."""

from ..bonuses.auto import Auto
from ..bonuses.combined import Product, Sum
from ..bonuses.complexity_gain import ComplexityGain
from ..bonuses.disagreement import Disagreement
from ..bonuses.e3b import E3B
from ..bonuses.gp_gain import GPGain
from ..bonuses.hash_counts import HashCounts
from ..bonuses.icm import ICM
from ..bonuses.l2 import L2
from ..bonuses.ngu import NGU
from ..bonuses.pseudo_counts import PseudoCounts
from ..bonuses.re3 import RE3
from ..bonuses.ride import Ride
from ..bonuses.rnd import RND
from ..bonuses.vime import Vime
from ..models.bnn import BNN
from ..models.cvae import CVAE
from ..models.ensemble import Ensemble
from ..models.gaussian import Gaussian
from ..models.gp import GP
from ..models.latent_bnn import LatentBNN
from ..models.mlp import MLP
from ..normalizers import base
from ..posteriors.bayes import Bayes
from ..posteriors.bootstrap import Bootstrap
from ..rollouts.moments import Moments
from ..rollouts.particles import Particles
from ..weights.auto import AutoWeight
from .hookspecs import hookimpl


@hookimpl
def explore_bonuses() -> dict[str, type]:
    return {
        "auto": Auto,
        "vime": Vime,
        "l2": L2,
        "complexity-gain": ComplexityGain,
        "gp-gain": GPGain,
        "disagreement": Disagreement,
        "rnd": RND,
        "icm": ICM,
        "ride": Ride,
        "e3b": E3B,
        "re3": RE3,
        "ngu": NGU,
        "pseudo-counts": PseudoCounts,
        "hash-counts": HashCounts,
        "sum": Sum,
        "product": Product,
    }


@hookimpl
def explore_normalizers() -> dict[str, type]:
    return {
        "log-median": base.LogMedian,
        "median": base.Median,
        "max-decay": base.MaxDecay,
        "std": base.Std,
        "none": base.Identity,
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
    }


@hookimpl
def explore_posteriors() -> dict[str, type]:
    return {"bootstrap": Bootstrap, "bayes": Bayes}


@hookimpl
def explore_rollouts() -> dict[str, type]:
    return {"particles": Particles, "moments": Moments}
