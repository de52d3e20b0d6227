"""The built-in strategies, offered through the same hooks as anyone else's."""

from . import normalizers
from .bonuses.l2 import L2
from .bonuses.vime import Vime
from .hookspecs import hookimpl
from .models.bnn import BNN
from .models.mlp import MLP
from .posteriors.bayes import Bayes
from .posteriors.bootstrap import Bootstrap


@hookimpl
def explore_bonuses() -> dict[str, type]:
    return {"vime": Vime, "l2": L2}


@hookimpl
def explore_normalizers() -> dict[str, type]:
    return {
        "log-median": normalizers.LogMedian,
        "median": normalizers.Median,
        "max-decay": normalizers.MaxDecay,
        "std": normalizers.Std,
        "none": normalizers.Identity,
    }


@hookimpl
def explore_models() -> dict[str, type]:
    return {"mlp": MLP, "bnn": BNN}


@hookimpl
def explore_posteriors() -> dict[str, type]:
    return {"bootstrap": Bootstrap, "bayes": Bayes}
