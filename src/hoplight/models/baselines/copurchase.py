"""What is bought together."""

from hoplight.features.cooccurrence import basket_matrix
from hoplight.features.evidence import Evidence
from hoplight.models.baselines.base import Grid
from hoplight.models.baselines.config import CoPurchase
from hoplight.models.baselines.itemknn import NeighbourModel
from hoplight.nn.neighbours import nearest_columns


class CoPurchaseModel(NeighbourModel[CoPurchase]):
    """`similarity(j, c) = b_j · b_c / (‖b_j‖ ‖b_c‖ + shrink)`, where `b_j` marks the baskets that hold `j`."""

    def grids(self) -> dict[str, Grid]:
        return super().grids() | {"decay": ((1.0,), 0)}

    def compute(self) -> None:
        self._similar = nearest_columns(basket_matrix(self.data.events), self.settings.neighbours, self.settings.shrink)

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        return Evidence(source, weight, key="in_basket_with")
