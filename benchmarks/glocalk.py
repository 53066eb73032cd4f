"""What each of GLocal-K's kernels adds: the table on its page.

SPLIT is a folder with `train/` and `test.parquet`, as `hoplight prepare` writes it.
"""

from pathlib import Path

import numpy as np
import polars as pl
from cyclopts import App

import hoplight
from benchmarks.figures import show
from benchmarks.paired import show_differences, with_settings
from hoplight.evaluation.resampling import Resampler

app = App(help=__doc__)


@app.default
def kernels(split: Path, model: Path | None = None):
    """The RMSE of the default, or of a fitted MODEL, and what each variant loses. Users are resampled."""
    data = hoplight.Dataset.read(split / "train")
    test = pl.read_parquet(split / "test.parquet")
    users = np.unique(test["user"], return_inverse=True)[1]
    resampler = Resampler(users.max() + 1, seed=0)
    default = hoplight.load(model) if model else hoplight.fit(data, "glocalk", quiet=True)
    show(locality=default.settings.locality, residual_weight=default.settings.residual_weight)
    dense = hoplight.fit(data, hoplight.GLocalK(local_kernel=False), quiet=True)
    variants = {
        "default": default,
        "no global kernel": with_settings(default, residual_weight=0.0),
        "no local kernel": dense,
        "neither": with_settings(dense, residual_weight=0.0),
    }

    def rmse(fitted):
        errors = fitted.predict(test.select("user", "item"))["prediction"] - test["rating"]
        return resampler.mean(errors.to_numpy() ** 2, users).sqrt()

    show_differences({name: rmse(fitted) for name, fitted in variants.items()})


if __name__ == "__main__":
    app()
