import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hoplight
from hoplight.cli import main
from tests.store.shop import ODD_ID, ODD_USER, fit_shop


def test_the_files_hold_what_the_model_answers_under_raw_ids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hoplight.workflows.export._RESULTS_AT_ONCE", 20)
    model = fit_shop(hoplight.RippleNet(dim=8, epochs=1))
    model.save("model")
    assert main(["export", "model", "--out", "out[1]", "-k", "3", "--related", "--where", "aisle!=oil"]) == 0
    files = {file.stem: pl.read_parquet(file.read_bytes()) for file in (tmp_path / "out[1]").iterdir()}
    assert files.keys() == {"item_vectors", "related", "top_k"}
    assert files["item_vectors"].equals(model.item_vectors())
    assert (len(files["top_k"]), len(files["related"])) == (25 * 3, 26 * 3)
    for name, field, asker in (
        ("top_k", "user", ODD_USER),
        ("top_k", "user", "tea-fan-7"),
        ("related", "item", ODD_ID),
    ):
        expected = model.recommend(**{field: asker}, k=3, where="aisle!=oil").select("rank", "item", "score", "source")
        own = files[name].filter(pl.col(field) == asker).drop(field).rename({"related": "item"}, strict=False)
        assert_frame_equal(own, expected, abs_tol=1e-4)


def test_forgotten_users_and_absent_vectors_are_left_out(tmp_path):
    model = hoplight.update(fit_shop(), forget=["tea-fan-0"], quiet=True)
    assert hoplight.export(model, tmp_path, quiet=True) == [tmp_path / "top_k.parquet"]
    assert set(model.data.users.ids) - set(pl.read_parquet(tmp_path / "top_k.parquet")["user"]) == {"tea-fan-0"}


def test_bad_options_touch_nothing(tmp_path):
    model = fit_shop()
    with pytest.raises(hoplight.HoplightError, match="k must be"):
        hoplight.export(model, tmp_path / "out", k=0)
    (tmp_path / "file").write_text("mine")
    with pytest.raises(hoplight.HoplightError, match="Cannot write to"):
        hoplight.export(model, tmp_path / "file")
    assert [entry.name for entry in tmp_path.iterdir()] == ["file"]
