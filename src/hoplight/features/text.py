"""Vectors from a pretrained text encoder. They join the catalogue as a column, like a user's own vectors."""

from functools import cache
from typing import Any

import polars as pl

from hoplight.errors import HoplightError, cause_of, missing_extra

COLUMN = "text encoder"
_BATCH = 128


def with_text_vectors(items: pl.DataFrame, encoder: str | None, known: pl.DataFrame | None = None) -> pl.DataFrame:
    """`items`, with a vector for each one that has a title or text. `known` supplies the half that a row leaves out."""
    columns = [name for name in ("title", "text") if name in items.columns and items[name].count()]
    if encoder is None or not columns:
        return items
    rows = items.select("item", *columns)
    has_text = rows.select(pl.any_horizontal(pl.col(columns).is_not_null())).to_series()
    for name in [name for name in ("title", "text") if known is not None and name in known.columns]:
        assert known is not None
        earlier = rows.select("item").join(known.select("item", name), on="item", how="left", maintain_order="left")[
            name
        ]
        rows = rows.with_columns(pl.coalesce(name, earlier) if name in columns else earlier)
    parts = [name for name in ("title", "text") if name in rows.columns]
    texts = rows.filter(has_text).select(pl.concat_str(parts, separator=". ", ignore_nulls=True)).to_series()
    vectors = _open(encoder).encode(
        texts.to_list(), batch_size=_BATCH, normalize_embeddings=True, show_progress_bar=False
    )
    places = pl.select(pl.when(has_text).then(has_text.cum_sum().cast(pl.Int64) - 1)).to_series()
    return items.with_columns(pl.Series(COLUMN, vectors).arr.to_list().cast(pl.List(pl.Float32)).gather(places))


@cache
def _open(encoder: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar
    except ImportError:
        raise missing_extra("A text encoder", "text") from None
    disable_progress_bar()
    try:
        return SentenceTransformer(encoder, device="cpu")
    except (OSError, ValueError) as error:
        raise HoplightError(
            f"Cannot open the text encoder {encoder!r}: {cause_of(error)} Give a model's name or folder."
        ) from None
