"""Values that stand for no value: a guest `0` that holds many people, and `0` or `-1` for "not rated"."""

import re

import numpy as np
import polars as pl

from hoplight.tables.assignment import as_option
from hoplight.tables.cells import to_text
from hoplight.tables.columns import sample_of
from hoplight.tables.raw import RawTable
from hoplight.tables.schema import role_marker

_WORDS = r"(?i)^[(<\[]?(null|none|nil|n/?a|nan|\\n|undefined|unknown|not set|guest|anon(ymous)?|[-?])[)>\]]?$"
_NUMBERS = r"^(-1|0+|[0-]{36})(\.0)?$"
_LEAST_ROWS = 4
_LEAST_ROWS_OF_ZERO = 8
HIGHEST_USUAL_RATING = 10


def _given_markers(raw: RawTable, role: str) -> list[str] | None:
    """What the options and the schema say stands for no value in this role, or None if they do not say."""
    markers = filter(None, map(role_marker, raw.options.missing))
    given = [value for marked_role, value in markers if marked_role == role]
    declared = raw.declared.get("missing", {}).get(role)
    return [*filter(None, given), *(declared or ())] if given or declared is not None else None


def blank_placeholders(raw: RawTable, roles: dict[str, str]) -> None:
    for role, name in roles.items():
        markers = _given_markers(raw, role)
        if markers is None and role in ("user", "anonymous", "session", "item"):
            markers = _find_markers(raw, roles, role)
        if markers is not None:
            raw.learned.setdefault("missing", {})[role] = markers
        if markers:
            text = to_text(raw, raw.frame[name])
            is_marker = text.is_in([*markers, *(f"{marker}.0" for marker in markers)])
            raw.count(is_marker.sum(), f"Took {' and '.join(map(repr, markers))} as no {role} in {{}}.")
            raw.frame = raw.frame.with_columns(raw.frame[name].set(is_marker.fill_null(False), None))


def crowded_ids(raw: RawTable, role: str, cells: pl.Series) -> list[str]:
    """The usual placeholders that have far more rows than an id has. With few rows, `null` is an id like any other."""
    counts = cells.to_frame("id").lazy().group_by("id").len("rows").collect(engine="streaming")
    counts = counts.with_columns(to_text(raw, counts["id"])).drop_nulls()
    is_suspect = counts["id"].str.contains(_WORDS if role == "item" else f"{_WORDS}|{_NUMBERS}")
    others = counts.filter(~is_suspect)
    if not is_suspect.any() or others.is_empty():
        return []
    if role == "item" and not others["id"].str.contains(r"\d").all():
        return []  # Among names, any word is one.
    suspects = counts.filter(is_suspect)
    is_alone = suspects.height == 1 and role != "item"
    crowded = [value for value, rows in suspects.iter_rows() if rows >= _least_rows(value, is_alone, others)]
    return sorted(value.removesuffix(".0") for value in crowded)


def _least_rows(value: str, is_alone: bool, others: pl.DataFrame) -> float:
    """How many rows show that a value is a placeholder."""
    rows = others["rows"].to_numpy()
    if value in ("0", "0.0") and others["id"].str.contains(r"^\d\d?(\.0)?$").any():
        # Where ids count up from 0, that is somebody's, unless nobody else comes near it.
        return max(3.0 * int(rows.max()), _LEAST_ROWS_OF_ZERO) if len(rows) > 1 else np.inf
    are_numbers = len(rows) > 2 and others["id"].str.contains(r"^[1-9]\d{0,9}(\.0)?$").all()
    if are_numbers and is_alone and re.match(_WORDS, value):
        return 1  # The one word in a column of numbers.
    return max(2 * float(np.quantile(rows, 0.9)), _LEAST_ROWS)


def _find_markers(raw: RawTable, roles: dict[str, str], role: str) -> list[str]:
    cells = raw.frame.select(roles[role])
    if cells.dtypes[0].is_integer() and (role == "item" or (cells.to_series() > 0).all()):
        return []
    if not crowded_ids(raw, role, sample_of(cells).to_series()):
        return []
    markers = crowded_ids(raw, role, cells.to_series())
    has_another_owner = len(roles.keys() & {"user", "anonymous", "session"}) > 1
    if "0" in markers and not has_another_owner:
        ids = to_text(raw, cells.to_series())
        raise raw.error(
            f"the {role} 0 has {ids.is_in(['0', '0.0']).sum():,} of {len(ids):,} rows, and may stand for all guests. "
            f"Pass --missing {role}=0 to leave those rows out, or --missing {role}= if it is one {role}."
        )
    return markers


def settle_ratings(raw: RawTable, ratings: pl.Series, header: str, is_chosen: bool) -> pl.Series:
    """Without the value that means "not rated". Refuses a scale that a few stray values would set."""
    if _given_markers(raw, "rating") is None:
        unrated = _unrated_value(raw, ratings, header)
        raw.learned.setdefault("missing", {})["rating"] = [] if unrated is None else [str(unrated)]
        if unrated is not None:
            raw.count(
                (ratings == unrated).sum(), f"Kept {{}} rated {unrated}, which here means not rated, with no rating."
            )
            ratings = ratings.replace(unrated, None)
    if not is_chosen and (ratings > HIGHEST_USUAL_RATING).any():
        _check_scale(raw, ratings, header)
    return ratings


def _check_scale(raw: RawTable, ratings: pl.Series, header: str) -> None:
    values = ratings.drop_nulls().to_numpy()
    highest = values.max()
    likes = int((values >= (highest + min(values.min(), 1)) / 2).sum())
    below = values[values < highest]
    is_stray = len(np.unique(below)) > 2 and below.max() <= HIGHEST_USUAL_RATING and highest > 2 * below.max()
    if is_stray or likes < len(values) / 10:
        raise raw.error(
            f"the ratings in {header!r} reach {highest:g}, so only {likes:,} of {len(values):,} would be likes. "
            f"If they are counts, pass {as_option('weight', header)}. If {highest:g} is a slip, pass --missing "
            f"rating={highest:g}. If the scale is right, pass {as_option('rating', header)}."
        )


def _unrated_value(raw: RawTable, ratings: pl.Series, header: str) -> int | None:
    if not (ratings <= 0).any():
        return None
    values = ratings.drop_nulls().to_numpy()
    lowest, highest = values.min(), values.max()
    if lowest == -1 and highest >= 3 and not ((values > -1) & (values < 0)).any():
        return -1
    if lowest != 0 or highest < 5:
        return None
    # As the worst of ratings, 0 would be about as rare as its neighbours.
    zeros = int((values == 0).sum())
    if zeros > max(((values > 0) & (values < highest / 2)).sum(), 2):
        return 0
    if zeros > 20 + 1.5 * (values == values[values > 0].min()).sum():
        raise raw.error(
            f"{zeros:,} rows of {header!r} are rated 0, which may mean not rated. Pass --missing rating=0 if it does, "
            "or --missing rating= if 0 is the worst rating."
        )
    return None
