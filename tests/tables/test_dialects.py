import csv
import gzip
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from hoplight.tables import ReadOptions, read_table

CELLS = st.one_of(
    st.sampled_from(["007", "null", "NA", "book", "text", "1,5", '12" disc', "a;b", str(2**53 + 1)]),
    st.text('ab0é ,;|\t"', min_size=1, max_size=6).map(str.strip).filter(bool),
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=4, unique=True),
    separator=st.sampled_from(",;|\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    above=st.sampled_from([[], [["Graph of May"], []]]),
    zipped=st.booleans(),
)
def test_any_table_in_any_dialect_reads_back(
    tmp_path_factory, rows, separator, line_end, quoting, encoding, above, zipped
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([*above, ["Head", "RELATION", " tail"], *rows])
    path, data = tmp_path_factory.getbasetemp() / ("a.csv.gz" if zipped else "a.csv"), text.getvalue().encode(encoding)
    path.write_bytes(gzip.compress(data) if zipped else data)
    assert read_table("graph", path, ReadOptions(encoding=encoding.removesuffix("-sig")))[0].rows() == rows
