import io
import subprocess
import sys

import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from tests import planted


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for name, table in planted.tables().items():
        table.write_csv(tmp_path / "data" / f"{name}.csv")
    return tmp_path


def run(capfd, line):
    status = main(line.split())
    return status, *capfd.readouterr()


def test_from_files_to_explained_lists_and_predictions(shop, capfd):
    status, out, err = run(capfd, "fit data --column user=USER --model content --set decay=1 --out model")
    assert (status, out) == (0, "")
    assert all(words in err for words in ("read 1,650 rows", "The best baseline is", "popular", "itemknn", "Saved"))
    status, out, err = run(
        capfd, "recommend model --history i1 i2 ghost -k 3 --exclude i4 i5 --where year>1995 --explain"
    )
    expected = hoplight.load("model").recommend(
        history=["i1", "i2"], k=3, exclude=["i4", "i5"], where="year>1995", explain=True
    )
    assert (
        pl.read_csv(io.StringIO(out)).select("rank", "item", "reason").equals(expected.select("rank", "item", "reason"))
    )
    assert "ghost" in err
    (shop / "pairs.csv").write_text("user,item\nu0,i3\nu0,i40\n")
    status, _, err = run(capfd, "predict model pairs.csv --out rows.jsonl")
    assert status == 0
    assert "Each prediction is a" in err
    of_topic, foreign = pl.read_ndjson("rows.jsonl")["prediction"]
    assert of_topic > 3 * foreign
    assert "maker" not in run(capfd, "contexts model --item i1 -k 2")[2]


def test_inspect_names_coverage_tasks_and_models(shop, capfd):
    out = run(capfd, "inspect data")[1]
    assert all(words in out for words in ("covers 96 items (100%)", "6 are new", "click    needs", "glocalk"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere --out m", "nowhere"),
        ("fit data --out data", "not a Hoplight model"),
        ("fit data", "--out"),
        ("fit data --out m --model riplenet", "Did you mean 'ripplenet'"),
        ("fit data --out m --model ripplenet --set hops=99", "less than or equal to 8"),
        ("fit data --out m --model ripplenet --set hop=2", "Did you mean 'hops'"),
        ("fit data --out m --model srgnn --task rating", "does not answer `rating`"),
        ("fit data --out m --model glocalk --column rating=", "needs a `rating` column, and users"),
        ("fit data --out m --model ease --set max_items=10", "use itemknn"),
        ("fit data --out m --model srgnn --device tpu", "--device cpu"),
        ("fit data --out m --time-budget soon", "like 90s"),
        ("recommend data --user 1", "no model at data"),
        ("recommend m --user 1 --out lists.doc", ".parquet"),
    ],
)
def test_bad_input_exits_2_with_one_message(shop, capfd, line, message):
    status, out, err = run(capfd, line)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
    assert not (shop / "m").exists()


def test_a_job_that_cannot_fit_in_memory_is_refused(shop, capfd, monkeypatch):
    monkeypatch.setenv("HOPLIGHT_MEMORY_GB", "0.1")
    status, _, err = run(capfd, "fit data --out m --model ripplenet --set dim=1024")
    assert status == 2
    assert "lower `dim`" in err


def test_sequence_models_answer_without_pytorch(tmp_path):
    for name in ("srgnn", "sasrec"):
        planted.fit(name, planted.tables(users=30), epochs=1).save(tmp_path / name)
    script = (
        "import sys; from hoplight.cli import main\n"
        "assert not any(main(['recommend', name, '--session', 'i1', 'i2', '--explain']) for name in sys.argv[1:])\n"
        "import hoplight.server.run; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "srgnn", tmp_path / "sasrec"], check=True)


def test_auto_indexes_a_changed_catalogue_without_pytorch(tmp_path):
    model = planted.fit("auto", members=("gfcf",))
    assert "cold-start score" in model.pipeline.ensembles[0].ranker.input_names
    model.save(tmp_path)
    script = (
        "import sys, hoplight, hoplight.server.run, polars as pl\n"
        "model = hoplight.load(sys.argv[1])\n"
        "model.add_items(pl.DataFrame({'item': ['late'], 'title': 'rocket', 'colour': 'red'}))\n"
        "assert model.data.catalogue.is_settled\n"
        "assert len(model.recommend(user='u1', candidates=['late'], explain=True)) and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_help_and_inspect_do_without_pytorch(shop):
    (shop / "plain.csv").write_text("user,item,time\na,x,1\na,y,2\nb,x,3\n")
    script = (
        "import sys; from hoplight.cli import main; main(['--help']); assert 'polars' not in sys.modules\n"
        "assert main(['inspect', 'plain.csv']) == 0 and 'numba' not in sys.modules\n"
        "main(['inspect', 'data']); assert 'torch' not in sys.modules"
    )
    assert "Graph" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
