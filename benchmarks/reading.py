"""Times the reading of generated logs beside Polars' own typed read, and measures the memory that a `Dataset` takes.

Times are CPU seconds, the least of a few turns that alternate between the readers.
"""

import tempfile
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

import hoplight
from benchmarks.figures import apart, cpu_seconds, peak_gb, show
from hoplight.tables import read_compact_tables

_START = 1_600_000_000
_PARTS = 10
_EVENT = pl.when(pl.col("rating") == 5).then(pl.lit("purchase")).otherwise(pl.lit("view")).alias("event")
_TEXT_IDS = (pl.format("u{}", "user_id").alias("user_id"), pl.format("sku-{}", "item_id").alias("item_id"))
_SHUFFLED = pl.col("timestamp").shuffle(seed=0)
_ISO = pl.from_epoch("timestamp").cast(pl.String).str.head(19)
LOGS = {
    "integers.csv": ("user_id", "item_id", "timestamp"),
    "integers.parquet": ("user_id", "item_id", "timestamp"),
    "shuffled-ratings.csv": ("user_id", "item_id", "rating", _SHUFFLED),
    "text-ids.csv": (*_TEXT_IDS, "timestamp"),
    "text-ids-events-dates.csv": (*_TEXT_IDS, _EVENT, _ISO),
    "shuffled-events-in-parts": (*_TEXT_IDS, _EVENT, _SHUFFLED),
}


def write(path, name, rows):
    rng = np.random.default_rng(0)
    values = {
        "user_id": rng.integers(1, rows // 20, rows),
        "item_id": rng.integers(1, rows // 200, rows),
        "rating": rng.integers(1, 6, rows),
        "timestamp": _START + np.arange(rows),
    }
    log = pl.DataFrame(values).select(LOGS[name])
    if name.endswith(".csv"):
        log.write_csv(path)
    elif name.endswith(".parquet"):
        log.write_parquet(path)
    else:
        path.mkdir()
        for number, part in enumerate(log.iter_slices(rows // _PARTS)):
            part.write_parquet(path / f"part-{number}.parquet")


def read_with_polars(path):
    return pl.read_csv(path, try_parse_dates=True) if path.suffix == ".csv" else pl.read_parquet(path)


def read_table(path):
    """The clean table: roles found, cells typed and checked, rows in time order."""
    return read_compact_tables({"interactions": path})


def measure(path, name, turns):
    dataset = {"dataset_cpu_s": cpu_seconds(hoplight.Dataset, path), "peak_gb": peak_gb()}
    readers = (read_with_polars, read_table)
    polars, table = np.min([[cpu_seconds(read, path) for read in readers] for _ in range(turns)], axis=0)
    show(log=name, polars_cpu_s=polars, table_cpu_s=table, ratio=table / polars, **dataset)


def main(*, rows: int = 10_000_000, log: tuple[str, ...] = tuple(LOGS), turns: int = 2):
    for name in log:
        with tempfile.TemporaryDirectory() as scratch:
            apart(write, Path(scratch, name), name, rows)
            apart(measure, Path(scratch, name), name, turns)


if __name__ == "__main__":
    cyclopts.run(main)
