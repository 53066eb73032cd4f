import dataclasses
import errno
import json
import multiprocessing
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.data import id_index
from hoplight.features.item_content import ItemContent
from hoplight.recommender import checksums, folder
from tests import planted
from tests.planted import MODELS
from tests.store.shop import liked

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture
def saved(tmp_path):
    planted.fit("itemknn").save(tmp_path / "model")
    return tmp_path / "model"


def write(place, text):
    folder.write_folder(
        place, {"text": text}, lambda inner: [(inner / f"{name}.txt").write_text(text) for name in "ab"]
    )


def write_and_die(place, moment):
    """Sends itself SIGKILL at the given line of the save."""
    lines = iter(range(10**6))

    def trace(frame, event, argument):
        if frame.f_code.co_filename != folder.__file__:
            return None
        if next(lines) == moment:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)
    write(place, "new")


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("has_earlier", [True, False])
def test_a_kill_at_any_line_of_a_save_leaves_the_old_or_the_new(tmp_path, has_earlier):
    outcomes = []
    for moment in range(0, 1000, 1 if has_earlier else 3):
        place = tmp_path / str(moment)
        if has_earlier:
            write(place, "old")
        saver = multiprocessing.get_context("fork").Process(target=write_and_die, args=(place, moment))
        saver.start()
        saver.join()
        manifest, files = (
            folder.read_folder(place) if has_earlier or folder.current_version(place) else ({"text": "old"}, {})
        )
        assert all(content.decode() == manifest["text"] for content in files.values())
        outcomes.append(manifest["text"])
        write(place, "again")
        assert sum(entry.is_dir() for entry in place.iterdir()) == 1
        if saver.exitcode == 0:
            break
    assert outcomes == sorted(outcomes, reverse=True)
    assert min(outcomes.count("old"), outcomes.count("new")) > 5


@pytest.mark.parametrize("room", [100, 8000])
def test_a_full_disk_leaves_the_earlier_model(saved, room):
    before, larger = hoplight.load(saved).recommend(user="u1"), planted.fit("ease")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(hoplight.HoplightError, match="earlier model there is unchanged"):
            larger.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert hoplight.load(saved).recommend(user="u1").equals(before)
    assert sum(entry.is_dir() for entry in saved.iterdir()) == 1


def test_any_cut_or_changed_file_is_refused(saved):
    for file in [saved / "manifest.json", *next(saved.glob("2*")).iterdir()]:
        whole = file.read_bytes()
        for damaged in (
            whole[: len(whole) // 2],
            whole.replace(b"200", b"201") if file.suffix == ".json" else whole[:-1] + b"?",
        ):
            file.write_bytes(damaged)
            with pytest.raises(hoplight.HoplightError, match=f"damaged: {file.name}"):
                hoplight.load(saved)
        file.write_bytes(whole)
    file.unlink()
    with pytest.raises(hoplight.HoplightError, match="cannot be read"):
        hoplight.load(saved)


def test_a_newer_format_is_refused(saved):
    (saved / "manifest.json").write_text(json.dumps(json.loads((saved / "manifest.json").read_text()) | {"format": 3}))
    with pytest.raises(hoplight.HoplightError, match=r"has format 3.*Upgrade"):
        hoplight.load(saved)


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_a_folder_that_is_not_a_model_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for place in (tmp_path, tmp_path / name):
        with pytest.raises(hoplight.HoplightError, match="left alone"):
            planted.fit("popular").save(place)
    assert [entry.name for entry in tmp_path.iterdir()] == [name]


def test_a_model_with_nan_is_never_saved(tmp_path):
    model = planted.fit("ease")
    model.pipeline.best_member.state()["weights"][0, 1] = np.nan
    with pytest.raises(hoplight.HoplightError, match="not all finite"):
        model.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_folders_of_format_1_open_and_answer_as_they_did(tmp_path):
    """Never write these again: they stand for the folders that users have."""
    shutil.unpack_archive(FORMAT_1 / "models.tar.xz", tmp_path, filter="data")
    answers = pl.read_parquet(FORMAT_1 / "answers.parquet")
    assert set(answers["model"]) <= set(MODELS)
    for (name,), expected in answers.group_by("model"):
        planted.assert_same_lists(
            hoplight.load(tmp_path / name).recommend(pl.read_ndjson(FORMAT_1 / "queries.jsonl"), k=5), expected
        )


def test_rankers_of_format_1_answer_as_they_did_and_again_once_saved(tmp_path):
    shutil.unpack_archive(FORMAT_1 / "rankers-and-store.tar.xz", tmp_path, filter="data")
    queries, predictions = pl.read_ndjson(FORMAT_1 / "queries.jsonl"), pl.read_parquet(tmp_path / "predictions.parquet")
    for (name,), expected in pl.read_parquet(tmp_path / "answers.parquet").group_by("model"):
        pairs = predictions.filter(model=name)
        for _ in range(2):
            model = hoplight.load(tmp_path / name)
            assert model.pipeline.ensembles[0].ranker is not None
            planted.assert_same_lists(model.recommend(queries, k=5), expected)
            np.testing.assert_allclose(model.predict(pairs["user", "item"])["prediction"], pairs["prediction"], 1e-4)
            model.save(tmp_path / name)
        news = pl.DataFrame({"user": "u1", "item": ["i1", "i2"], "session": "new", "time": 1_800_000_000})
        assert len(hoplight.update(model, hoplight.Dataset(news), quiet=True).recommend(queries, k=5)) == len(expected)


def test_a_store_of_format_1_opens_whole(tmp_path):
    shutil.unpack_archive(FORMAT_1 / "rankers-and-store.tar.xz", tmp_path, filter="data")
    model = hoplight.update(hoplight.load(tmp_path / "shop"), store=tmp_path / "shop.events.sqlite", quiet=True)
    histories = [liked(model, user) for user in ("learned", "tea-fan-0", "jam-fan-0")]
    assert histories == [["oil-1", "oil-2"], ["jam-1"], []]
    assert len(model.data.events) == 97 - 4 - 4 + 4
    assert (model.data.catalogue.items.ids[26:].to_list(), model.metadata.hidden) == (
        ["early", "late"],
        ["sum", "tea-1"],
    )


@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_every_file_follows_the_umask(tmp_path, umask):
    before = os.umask(umask)
    try:
        planted.fit("popular").save(tmp_path / "model")
    finally:
        os.umask(before)
    files = [file for file in (tmp_path / "model").rglob("[!.]*") if file.is_file()]
    assert {file.stat().st_mode & 0o777 for file in files} == {0o666 & ~umask}


@pytest.mark.parametrize("name", ["manifest.json", "events.arrow"])
@pytest.mark.parametrize("code", [errno.EACCES, errno.EMFILE])
def test_a_file_that_cannot_be_opened_is_not_called_damaged_or_missing(saved, monkeypatch, name, code):
    open_file = Path.open

    def failing(path, *arguments, **options):
        if path.name == name:
            raise OSError(code, os.strerror(code), str(path))
        return open_file(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", failing)
    with pytest.raises(hoplight.HoplightError, match=f"^Cannot open the model at .*{os.strerror(code)}"):
        hoplight.load(saved)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(folder, "_LEAST_MAPPED_BYTES", 1)
    monkeypatch.setattr(id_index, "_LEAST_INDEXED", 1)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("name", ["itemknn", "repeat", "ease", "content"])
def test_a_mapped_model_answers_from_what_was_stored_even_once_its_folder_is_gone(tmp_path, name):
    users = pl.DataFrame({"user": ["no", *(f"u{n}" for n in range(150))], "city": [f"c{n % 6}" for n in range(151)]})
    fitted = planted.fit(name, planted.tables() | {"users": users})
    fitted.save(tmp_path / "model")
    model = hoplight.load(tmp_path / "model")
    stored = folder.read_manifest(tmp_path / "model")["derived"]["events"]
    shutil.rmtree(tmp_path / "model")
    queries = [{"user": "u1"}, {"user": "u2", "history": ["i5"]}, {"session": ["i1"]}, {"item": "i2"}, {"user": "no"}]
    assert model.recommend(queries, where="genre!=g0").equals(fitted.recommend(queries, where="genre!=g0"))
    computed = vars(model.data.events).keys() - {one.name for one in dataclasses.fields(model.data.events)}
    # The sessions are a column of the log as it lies.
    assert computed - {"sessions"} == stored.keys()
    assert not model.data.events.histories.values.flags.owndata
    assert "tokens" not in vars(ItemContent.of(model.data.catalogue))
    assert "_codes" not in vars(model.data.users) | vars(model.data.catalogue.items)


def test_a_large_file_is_read_through_once_for_each_copy_and_after_any_write(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_LEAST_STAMPED_BYTES", 20_000)
    planted.fit("ease").save(tmp_path / "model")
    copy = shutil.copytree(tmp_path / "model", tmp_path / "copy")
    crc_of, read = checksums._crc_of, []
    monkeypatch.setattr(checksums, "_crc_of", lambda file: read.append(Path(file.name).name) or crc_of(file))
    for place, count in ((tmp_path / "model", 0), (copy, 1), (copy, 1)):
        hoplight.load(place)
        assert read.count("events.arrow") == count
    file = next(copy.glob("2*/events.arrow"))
    before = file.stat()
    with file.open("r+b") as opened:
        opened.seek(15_000)
        opened.write(b"altered")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(hoplight.HoplightError, match=r"damaged: events\.arrow"):
        hoplight.load(copy)


def test_no_byte_of_a_dropped_row_is_saved(tmp_path):
    tables = planted.tables()
    tables["interactions"] = tables["interactions"].with_columns(
        event_id=pl.format("event-of-{}-number-{}", "user", pl.int_range(pl.len()))
    )
    hoplight.update(planted.fit("popular", tables), forget="u7", quiet=True).save(tmp_path)
    content = b"".join(file.read_bytes() for file in tmp_path.rglob("*.arrow"))
    assert b"event-of-u8-" in content
    assert b"event-of-u7-" not in content
