"""A long log lies in files. Here every log of a few hundred rows is long."""

import gc
import os
import resource
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hoplight import Dataset, HoplightError, scratch
from hoplight.models.sasrec.windows import Windows
from hoplight.models.srgnn.examples import Runs
from hoplight.tables import read_compact_tables
from hoplight.tables.column_files import is_in_a_file
from hoplight.tables.limits import MEMORY_VARIABLE
from hoplight.tables.long_columns import mapped_frames
from tests.data.test_blocks import derived_from, set_block_size, shop_log


@pytest.fixture
def make_long(monkeypatch):
    def make_long():
        set_block_size(monkeypatch, 150)
        monkeypatch.setattr("hoplight.scratch._LEAST_LENGTH", 200)
        monkeypatch.setattr("hoplight.tables.limits._MOST_HELD_BYTES", 0)
        monkeypatch.setattr("hoplight.tables.long_columns._BLOCK_ROWS", 160)
        monkeypatch.setattr("hoplight.tables.long_columns._PARTS", 3)
        monkeypatch.setattr("hoplight.tables.sources.files._BLOCK_ROWS", 250)
        monkeypatch.setattr("hoplight.tables.text.blocks.FIRST_BLOCK", 4000)
        monkeypatch.setattr("hoplight.tables.text.blocks.BLOCK", 6000)

    return make_long


def saved(log, folder, name):
    if name == "log.parquet":
        log.write_parquet(folder / name)
    elif name == "log.csv":
        log.write_csv(folder / name)
    else:
        for number, part in enumerate(log.iter_slices(130)):
            part.write_csv(folder / name.replace("*", str(number)))
    return folder / name


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "part*.csv"])
def test_a_log_in_files_is_the_same_as_in_memory(name, tmp_path, make_long):
    log = shop_log(0, 600).with_columns(
        item=pl.format("an item with a long id, {}", "item"),
        rating=pl.when(pl.col("event") == "purchase").then(1 + pl.row_index() % 5),
    )
    if name == "log.parquet":
        log = log.with_columns(pl.format("a long session's id, {}", "session"), pl.col("event").cast(pl.Categorical))
    path = saved(log, tmp_path, name)
    in_memory = Dataset(path)
    expected = derived_from(in_memory)
    make_long()
    in_files = Dataset(path)
    assert in_files.report == in_memory.report
    assert_frame_equal(in_files.table("interactions"), in_memory.table("interactions"), check_exact=True)
    assert in_files.fingerprint() == in_memory.fingerprint()
    np.testing.assert_equal(derived_from(in_files), expected)


def test_parts_that_differ_in_types_padding_and_gaps_are_the_same_in_files(tmp_path, make_long):
    log = shop_log(0, 600).with_columns(item=pl.format("an item with a long id, {}", "item"))
    for number, part in enumerate(log.iter_slices(100)):
        as_text = pl.format(" {}", "user").alias("user") if number in (1, 4) else "user"
        part.with_columns(as_text, is_member=pl.col("user") > 9).write_parquet(tmp_path / f"part{number}.parquet")
    log.with_columns(is_member=True).clear().write_parquet(tmp_path / "part6.parquet")
    in_memory = Dataset(tmp_path / "part*.parquet")
    make_long()
    in_files = Dataset(tmp_path / "part*.parquet")
    assert in_files.report == in_memory.report
    assert_frame_equal(in_files.table("interactions"), in_memory.table("interactions"), check_exact=True)


@pytest.mark.parametrize(("gigabytes", "is_in_files"), [(1, False), (0.0001, True)])
def test_a_long_log_is_parsed_into_files_unless_it_is_small_beside_the_memory(
    gigabytes, is_in_files, tmp_path, monkeypatch
):
    monkeypatch.setattr("hoplight.scratch._LEAST_LENGTH", 200)
    monkeypatch.setenv(MEMORY_VARIABLE, str(gigabytes))
    path = saved(shop_log(0, 600).select("user", "item", "time").drop_nulls().sort("time"), tmp_path, "log.csv")
    rows = read_compact_tables({"interactions": path}).interactions
    assert [is_in_a_file(cells) for cells in rows] == [is_in_files] * 3


def test_a_log_may_have_more_columns_than_the_shell_allows_files(make_long):
    make_long()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = max(int(path.name) for path in Path("/dev/fd").iterdir()) + 8
    wide = pl.DataFrame(np.arange(200 * allowed).reshape(200, allowed))
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, limits[1]))
    try:
        (mapped,) = mapped_frames(wide.iter_slices(100), most_held_cells=0)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert_frame_equal(mapped, wide)


def test_the_columns_and_indexes_of_a_log_and_of_its_parts_are_in_files(make_long):
    make_long()
    whole = Dataset(shop_log(0, 900)).events
    for events in (whole, whole.filter(np.arange(900) % 10 > 0)):
        arrays = {name: events.rows[name].to_numpy() for name in ("item", "user", "session", "owner", "weight")}
        arrays |= {name: getattr(events, name) for name in ("times", "kinds", "liked", "occasions", "elapsed")}
        arrays |= {name: getattr(events, name).values for name in ("by_owner", "likes", "histories", "seen")}
        sessions = events.session_rows()
        arrays |= {"sessions": sessions.values, "runs": Runs.covering(sessions, 2, 8).lasts}
        arrays["windows"] = Windows.covering(sessions, 4, np.random.default_rng(0)).starts
        assert [name for name, array in arrays.items() if not scratch.holds(array.ctypes.data)] == []


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="Only Linux lists a process's mappings.")
def test_a_file_has_no_name_and_goes_with_its_array(tmp_path, make_long, monkeypatch):
    make_long()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    view = scratch.empty(1000, np.int64)[10:]
    assert str(tmp_path) in Path("/proc/self/maps").read_text()
    assert not any(tmp_path.iterdir())
    del view
    gc.collect()
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="There is no folder in memory.")
def test_a_folder_in_memory_is_used_only_if_it_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    monkeypatch.delenv("TMPDIR", raising=False)
    assert scratch.folder() != Path("/dev/shm")
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    assert scratch.folder() == Path("/dev/shm")


@pytest.mark.parametrize("is_file", [True, False])
def test_lack_of_room_is_an_error_that_names_the_cure(is_file, tmp_path, make_long):
    log = shop_log(0, 600)
    source = saved(log, tmp_path, "log.csv") if is_file else log
    make_long()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(HoplightError, match=r"working copy of the data in .*Set TMPDIR"):
            Dataset(source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_log_that_is_streamed_may_be_three_times_as_large_as_one_that_is_held_whole(tmp_path, monkeypatch):
    log = shop_log(0, 6000).select("user", "item").drop_nulls()
    log.write_ndjson(tmp_path / "log.jsonl")
    monkeypatch.setenv(MEMORY_VARIABLE, str(2 * 8 * log.height * log.width / 1e9))
    for name in ("log.csv", "log.parquet"):
        assert len(Dataset(saved(log, tmp_path, name)).events) == len(log)
    with pytest.raises(HoplightError, match=MEMORY_VARIABLE):
        Dataset(tmp_path / "log.jsonl")
