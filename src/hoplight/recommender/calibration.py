"""From scores to probabilities, without changing their order."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hoplight.data.arrays import Bools, Floats
from hoplight.ensemble.drift import Drift

_LEAST_SLOPE = 1e-3


@dataclass(frozen=True)
class Calibration:
    """`p = σ(slope · z + bend · asinh(3z) + activity · a + intercept)`, with `z = (score - centre) / spread`.

    The second term suits scores with a long tail, such as sums of similarities. `a` says how active the user has
    been, which a model that compares one user's items need not know.
    """

    centre: float = 0.0
    spread: float = 1.0
    slope: float = 1.0
    bend: float = 0.0
    intercept: float = 0.0
    activity: float = 0.0

    @classmethod
    def fitted(cls, scores: Floats, labels: Bools, counts: Floats, activities: Floats) -> Self:
        """Logistic regression, with a ridge that keeps a handful of rows from giving certainty.

        Each row stands for `counts` pairs.
        """
        from scipy.optimize import minimize  # Serving does without its quarter of a second.
        from scipy.special import expit

        if not len(scores):
            return cls()
        scores = scores.astype(np.float64)
        centre, spread = float(np.median(scores)), float(scores.std()) or 1.0
        standard = (scores - centre) / spread
        terms = np.stack([standard, np.arcsinh(3 * standard), np.ones(len(scores)), activities], axis=1)
        positives = 1 + counts @ labels
        ridge = np.array([1, 1, 0.05, 1])

        def loss(weights: Floats) -> tuple[float, Floats]:
            logits = terms @ weights
            value = counts @ (np.logaddexp(0, logits) - logits * labels) + weights @ (ridge * weights) / 2
            return value / positives, (terms.T @ (counts * (expit(logits) - labels)) + ridge * weights) / positives

        bounds = [(_LEAST_SLOPE, None), (0, None), (None, None), (0, None)]
        weights = minimize(loss, np.array([0.5, 0, 0, 0]), jac=True, bounds=bounds).x
        return cls(centre, spread, *map(float, weights))

    def following(self, drift: Drift) -> Self:
        return replace(self, centre=drift.gain * self.centre + drift.shift, spread=drift.gain * self.spread)

    def shifted(self, log_odds: float) -> Self:
        return replace(self, intercept=self.intercept + log_odds)

    def log_odds(self, scores: Floats, activities: Floats | float = 0.0) -> Floats:
        standard = (scores.astype(np.float64) - self.centre) / self.spread
        of_score = self.slope * standard + self.bend * np.arcsinh(3 * standard)
        return np.asarray(of_score + self.intercept + self.activity * activities)

    def __call__(self, scores: Floats, activities: Floats | float = 0.0) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -self.log_odds(scores, activities))))
