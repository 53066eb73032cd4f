import io
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, check_output, read_table, write_table

IDS = st.one_of(
    st.sampled_from(["007", "7", "-5", "null", "NA", "=1+1", "'=x", "@ann", '"a"', str(2**53 + 1)]),
    st.text("ab0é日 ,;|\t\n\"'=-\\[]", min_size=1, max_size=6).map(str.strip).filter(bool),
)
TIMES = st.datetimes(datetime(1900, 1, 1), datetime(2025, 1, 1))
RATINGS = st.floats(allow_nan=False, allow_infinity=False)
ANY_RATING = ReadOptions(columns={"rating": "rating"}, missing=["rating="])


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.tuples(IDS, IDS, TIMES, RATINGS, st.booleans(), st.lists(IDS, max_size=3)), min_size=1, max_size=4))
def test_what_is_written_reads_back_in_every_format(tmp_path_factory, rows):
    frame = pl.DataFrame(rows, schema=["session", "item", "time", "rating", "label", "history"], orient="row")
    interactions, queries = frame.drop("history"), frame.select("history", "item")
    folder = tmp_path_factory.mktemp("formats")
    for extension in ("csv", "tsv", "jsonl", "parquet"):
        path = folder / f"table.{extension}"
        write_table(interactions, path)
        assert read_table("interactions", path, ANY_RATING)[0].rows() == sorted(
            interactions.rows(), key=lambda row: row[2]
        )
        write_table(queries, path)
        assert read_table("queries", path)[0].rows() == queries.rows()


def test_a_stream_gets_csv_in_which_formulas_stay_text():
    stream = io.BytesIO()
    write_table(pl.DataFrame({"=a": ["=1+1", "-5", "-5+A1"], "n": [-1, 2, 3], "path": [["x"], [], None]}), stream)
    assert stream.getvalue().decode().splitlines() == ["'=a,n,path", '\'=1+1,-1,"[""x""]"', "-5,2,[]", "'-5+A1,3,"]


@pytest.mark.parametrize(("name", "message"), [("out.xls", "End its name in"), ("absent/out.csv", "no folder")])
def test_a_bad_output_is_refused_early(tmp_path, name, message):
    with pytest.raises(HoplightError, match=message):
        check_output(tmp_path / name)


def test_a_failed_write_leaves_the_old_file(save, tmp_path):
    path = save("old")
    with pytest.raises(HoplightError, match="Cannot write"):
        write_table(pl.DataFrame({"a": [b"bytes"]}), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
