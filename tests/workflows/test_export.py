import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hoplight
from hoplight.cli import main
from tests.store.shop import ODD_ID, ODD_USER, fit_shop, liked


def test_the_files_hold_what_the_model_answers_under_raw_ids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hoplight.workflows.export._RESULTS_AT_ONCE", 20)
    model = fit_shop(hoplight.RippleNet(dim=8, epochs=1))
    model.save("model")
    assert main(["export", "model", "--out", "out[1]", "-k", "3", "--related", "--where", "aisle!=oil"]) == 0
    files = {file.stem: pl.read_parquet(file.read_bytes()) for file in (tmp_path / "out[1]").iterdir()}
    assert files.keys() == {"item_vectors", "related", "top_k", "user_vectors"}
    assert files["item_vectors"].equals(model.item_vectors().with_columns(source=pl.lit("ripplenet")))
    vectors = dict(model.item_vectors().rows())
    (vector,) = files["user_vectors"].filter(user="tea-fan-7")["vector"]
    assert vector.to_list() == pytest.approx(
        np.mean([vectors[item] for item in liked(model, "tea-fan-7")], 0), abs=1e-6
    )
    for file in (tmp_path / "out[1]").iterdir():
        origin = pl.read_parquet_metadata(file.read_bytes())
        assert (origin["hoplight.model"], origin["hoplight.version"]) == ("ripplenet", model.metadata.version)
    assert (len(files["top_k"]), len(files["related"])) == (25 * 3, 26 * 3)
    for name, field, asker in (
        ("top_k", "user", ODD_USER),
        ("top_k", "user", "tea-fan-7"),
        ("related", "item", ODD_ID),
    ):
        expected = model.recommend(**{field: asker}, k=3, where="aisle!=oil").select(
            "rank", "item", "score", "source", "title"
        )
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


def test_an_export_for_an_e_mail_has_titles_reasons_and_every_rule(tmp_path):
    model = fit_shop()
    model.save(tmp_path / "model")
    words = ["--boost", "aisle=jam:3", "--pin", "oil-7=1", "--at-most", "maker=2", "--diversity", "0.2", "--explain"]
    assert main(["export", str(tmp_path / "model"), "--out", str(tmp_path), "-k", "5", *words]) == 0
    rules = {"boost": "aisle=jam:3", "pin": "oil-7=1", "at_most": "maker=2", "diversity": 0.2}
    expected = model.recommend(user="tea-fan-0", k=5, explain=True, **rules)
    own = pl.read_parquet(tmp_path / "top_k.parquet").filter(user="tea-fan-0")
    columns = "item", "title", "reason", "rules"
    assert own.select(columns).equals(expected.select(columns))
    assert own.select(columns).row(0) == ("oil-7", "Oil 7", "Featured", ["pinned at 1"])


def test_an_audience_is_those_most_likely_to_convert_who_may_be_offered_the_item(tmp_path, capfd):
    model = fit_shop("itemknn")
    found = hoplight.audience(model, "tea-0", k=100)
    assert set(found["user"][:4]) == {f"tea-fan-{number}" for number in (1, 2, 3, 4)}
    assert len(found) == 25 - 4
    assert found["score"].equals(model.predict(found.select("user", item=pl.lit("tea-0")))["prediction"].alias("score"))
    assert len(hoplight.audience(model, "tea-0", include_seen=True)) == 25
    assert hoplight.audience(model, "no such item").is_empty()
    model.amend(masked_users=[found["user"][0]])
    model.hide_items(["jam-0"])
    model.save(tmp_path / "model")
    assert hoplight.audience(model, "jam-0").is_empty()
    capfd.readouterr()
    assert main(["audience", str(tmp_path / "model"), "--item", "tea-0", "-k", "2"]) == 0
    assert [line.split(",")[1] for line in capfd.readouterr().out.splitlines()] == ["user", *found["user"][1:3]]
