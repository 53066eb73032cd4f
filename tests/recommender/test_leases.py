"""Writing into the files of a model that is open changes nothing for those who have it."""

import multiprocessing
import os
import shutil
import sys
from pathlib import Path

import pytest

import hoplight
from hoplight.recommender import folder
from hoplight.recommender.copies import shared_copies
from tests import planted

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="They read /proc, and only Linux has leases.")
CONTENT = bytes(range(256)) * 5000


@pytest.fixture
def file(tmp_path):
    version = folder.write_folder(tmp_path, {}, lambda place: (place / "large.bin").write_bytes(CONTENT))
    return tmp_path / version / "large.bin"


def mapped(file):
    return folder.read_folder(file.parents[1])[1][file.name]


@pytest.mark.parametrize("has_temporary_folder", [True, False])
def test_a_mapping_is_of_the_shared_file_until_that_is_written(file, monkeypatch, has_temporary_folder):
    if not has_temporary_folder:
        monkeypatch.setattr("tempfile.tempdir", str(file.with_name("missing")))
    content = mapped(file)
    assert str(file) in Path("/proc/self/maps").read_text()
    file.write_bytes(bytes(len(CONTENT)))
    assert content[:] == CONTENT


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_keeps_its_mapping_too(file):
    content = mapped(file)
    context = multiprocessing.get_context("fork")
    turn = context.Barrier(2, timeout=60)

    def read_later():
        turn.wait()
        turn.wait()
        os._exit(content[:] != CONTENT)

    child = context.Process(target=read_later)
    child.start()
    turn.wait()
    file.write_bytes(b"")
    turn.wait()
    child.join()
    assert child.exitcode == 0


@pytest.fixture
def no_leases(monkeypatch, tmp_path_factory):
    """As for a user who does not own the files. Gives the temporary folder."""
    place = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(folder, "take_lease", lambda descriptor: False)
    monkeypatch.setattr("tempfile.tempdir", str(place))
    return place


@pytest.mark.parametrize("has_temporary_folder", [True, False])
def test_without_a_lease_the_content_is_a_checked_copy(file, no_leases, has_temporary_folder):
    if not has_temporary_folder:
        no_leases.rmdir()
    content = mapped(file)
    file.write_bytes(bytes(len(CONTENT)))
    assert content[:] == CONTENT
    with pytest.raises(hoplight.HoplightError, match="cut short or altered"):
        mapped(file)


def test_without_a_lease_workers_share_one_copy_of_the_latest_version(file, no_leases):
    with shared_copies():
        contents = [mapped(file), mapped(file)]
        (copy,) = no_leases.rglob("large.bin")
        assert Path("/proc/self/maps").read_text().count(f"{copy}\n") == 2
        version = folder.write_folder(file.parents[1], {}, lambda place: (place / file.name).write_bytes(CONTENT[::-1]))
        assert mapped(file)[:] == CONTENT[::-1]
        assert [one.parent.name for one in no_leases.rglob("large.bin")] == [version]
    assert not any(no_leases.iterdir())
    assert [content[:] for content in contents] == [CONTENT, CONTENT]


def test_a_dropped_mapping_holds_no_writer_back(file):
    mapped(file)
    os.close(os.open(file, os.O_WRONLY | os.O_NONBLOCK))


def test_a_model_answers_alike_after_its_files_are_cut_short_and_copied_over(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_LEAST_MAPPED_BYTES", 20_000)
    fitted = planted.fit("itemknn")
    fitted.save(tmp_path / "model")
    shutil.copytree(tmp_path / "model", tmp_path / "copy")
    model = hoplight.load(tmp_path / "model")
    for file in tmp_path.glob("model/2*/*"):
        file.write_bytes(b"")
    assert model.recommend(user="u1").equals(fitted.recommend(user="u1"))
    shutil.copytree(tmp_path / "copy", tmp_path / "model", dirs_exist_ok=True)
    assert hoplight.load(tmp_path / "model").recommend(user="u2").equals(model.recommend(user="u2"))
