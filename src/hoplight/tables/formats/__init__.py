"""The files of the field's public data sets, recognised by their name and first line."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from hoplight.tables.formats import clicks, dkn, mind, movielens, rdf, recbole, ripplenet
from hoplight.tables.formats.fields import reader_of
from hoplight.tables.raw import RawTable


@dataclass(frozen=True)
class Format:
    title: str
    file_name: str
    """A pattern for the whole name, in lower case and without `.gz`."""
    first_line: str
    """A pattern for the start of the file. A file of the same name with a header of its own must not fit it."""
    read: Callable[[RawTable, bytes], None]


_RATINGS = ("user", "item", "rating", "time")
_TRIPLE = ("head", "relation", "tail")
_FORMATS = (
    Format("MovieLens 100K ratings", r"u\.data|u\w\.(base|test)", r"\d+\t", reader_of("\t", *_RATINGS)),
    Format("MovieLens ratings", r".*", r"\d+::\d+::[\d.]+::\d+\s*$", reader_of("::", *_RATINGS)),
    Format("MovieLens 100K films", r"u\.item", r"\d+\|", movielens.read_flagged_films),
    Format("MovieLens films", r"movies\.dat", r"\d+::", movielens.read_films),
    Format("MovieLens films", r"movies\.csv", r"movieId,title,genres\s*$", movielens.read_csv_films),
    Format("MIND behaviours", r".*", r"\d+\tU\d+\t\d+/\d+/\d{4} ", mind.read_behaviours),
    Format("MIND news", r".*", r"N\d+\t([^\t\n]*\t){5}\[", mind.read_news),
    Format("a RecBole atomic file", r".*", r"[^\t\n]+:(token|float)(_seq)?(\s|$)", recbole.read_atomic),
    Format("RippleNet's labels", r"ratings_final\.txt", r"\d+\t", reader_of("\t", "user", "item", "label")),
    Format("RippleNet's graph", r"kg(_final|(_part\d)?_rehashed)?\.txt", r"\d+\t", reader_of("\t", *_TRIPLE)),
    Format("RippleNet's links", r"item_index2entity_id\w*\.txt", r"\S+\t\d+\s*$", reader_of("\t", "item", "entity")),
    Format("Last.FM play counts", r".*", r"userID\tartistID\tweight\s*$", ripplenet.read_plays),
    Format("Book-Crossing ratings", r".*", r'"User-ID";"ISBN";"Book-Rating"\s*$', ripplenet.read_books),
    Format("DKN's clicks", r".*", r"\d+\t[^\t\n]+\t[01]\t\d+:(?!\d\d(:\d\d)?\s*$)", dkn.read_clicks),
    Format("Yoochoose's clicks", r".*", r"\d+,[-\d]{10}T[\d:.]+Z,\d+,\w+\s*$", clicks.yoochoose),
    Format("N-Triples", r".*\.nt", "", rdf.read_n_triples),
    Format("Turtle", r".*\.ttl", "", rdf.read_turtle),
)


def recognise(name: str, text: bytes) -> Format | None:
    start = text[:10_000].lstrip().partition(b"\n")[0]
    fitting = (f for f in _FORMATS if re.fullmatch(f.file_name, name) and re.match(f.first_line.encode(), start))
    return next(fitting, None)
