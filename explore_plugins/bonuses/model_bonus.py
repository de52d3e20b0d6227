"""What the bonuses that hold a dynamics model share."""

from typing import Annotated, Any

from explore_plugins import Batch, Bonus, Context, DynamicsModel
from explore_plugins.toolkit import about, build_model

Model = Annotated[str | type[DynamicsModel], about("the dynamics model")]
ModelOptions = Annotated[dict[str, Any] | None, about("the model's options, which may also be given directly")]


class ModelBonus(Bonus):
    """A bonus that is a function of a dynamics model."""

    default_normalizer = "log-median"

    def __init__(self, context: Context, model: Model, model_options: ModelOptions) -> None:
        super().__init__(context)
        self.model: Any = build_model(model, context, **model_options or {})

    def require_model(self, suitable: bool, need: str, suggestion: str) -> None:
        if not suitable:
            raise ValueError(
                f"this bonus needs {need}, which {type(self.model).__name__} lacks: use model={suggestion!r}"
            )

    @property
    def ready(self) -> bool:
        return self.model.fitted

    def update(self, batch: Batch) -> dict[str, float]:
        return self.model.update(batch)

    def forget_features(self) -> None:
        self.model.pool.clear()
        self.model.units.clear()
