"""The film lists of the MovieLens releases, each as `item`, `title`, `genres` and `year`."""

import polars as pl

from hoplight.tables.formats.fields import fill_from_fields
from hoplight.tables.raw import RawTable
from hoplight.tables.text.delimited import fill_from_text

_FLAGS = (
    "unknown|Action|Adventure|Animation|Children's|Comedy|Crime|Documentary|Drama|Fantasy|Film-Noir|Horror|Musical|"
    "Mystery|Romance|Sci-Fi|Thriller|War|Western"
)


def read_flagged_films(raw: RawTable, text: bytes) -> None:
    flags = _FLAGS.split("|")
    fill_from_fields(raw, text, "|", ["item", "title", "released", "on video", "address", *flags])
    genres = [pl.when(pl.col(genre).str.strip_chars() == "1").then(pl.lit(genre)) for genre in flags[1:]]
    _keep_films(raw, pl.concat_str(genres, separator="|", ignore_nulls=True))


def read_films(raw: RawTable, text: bytes) -> None:
    fill_from_fields(raw, text, "::", ["item", "title", "genres"])
    _keep_films(raw, pl.col("genres"))


def read_csv_films(raw: RawTable, text: bytes) -> None:
    fill_from_text(raw, [text])
    raw.frame = raw.frame.rename({"movieId": "item"})
    _keep_films(raw, pl.col("genres"))


def _keep_films(raw: RawTable, genres: pl.Expr) -> None:
    year = pl.col("title").str.extract(r"\((\d{4})\)[^\d]*$")
    raw.frame = raw.frame.select("item", "title", genres=genres.replace("(no genres listed)", None), year=year)
