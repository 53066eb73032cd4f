"""Times the reading of generated logs beside Polars' own typed read, and measures the memory that a `Dataset` takes.

Times are CPU seconds, the least of a few turns that alternate between the readers.
"""

import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

import hoplight
from benchmarks.figures import apart, peak_gb, show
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


def cpu_seconds(read, path):
    started = time.process_time()
    read(path)
    return time.process_time() - started


def measure(path, tenth, turns):
    started = time.process_time()
    data = hoplight.Dataset(path)
    figures = {"events": len(data.events), "dataset_s": time.process_time() - started, "dataset_peak_gb": peak_gb()}
    del data
    readings = ((read_with_polars, path), (read_table, path), (read_table, tenth))
    polars, table, small = np.min([[cpu_seconds(*reading) for reading in readings] for _ in range(turns)], axis=0)
    show(log=path.name, polars_s=polars, table_s=table, ratio=table / polars, growth=table / small, **figures)


def main(*, rows: int = 10_000_000, log: tuple[str, ...] = tuple(LOGS), turns: int = 3):
    """`growth` is how many times as long `rows` take as a tenth of them."""
    for name in log:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / name
            tenth = Path(scratch) / f"tenth-{name}"
            apart(write, path, name, rows)
            apart(write, tenth, name, rows // 10)
            apart(measure, path, tenth, turns)


if __name__ == "__main__":
    cyclopts.run(main)
