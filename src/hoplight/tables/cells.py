"""One column of any type -> text, ids, numbers, labels or lists."""

from collections.abc import Iterable

import polars as pl

from hoplight.errors import HoplightError
from hoplight.scratch import is_long
from hoplight.tables.limits import MAX_ID_BYTES, MAX_LIST_VALUES
from hoplight.tables.long_columns import blocks_of
from hoplight.tables.raw import RawTable
from hoplight.tables.records import ReadOptions
from hoplight.tables.writing import json_text

CURE = "Correct it, or pass it to --missing if it stands for no value."
NO_VALUE = r"(?i)^(nan|nat|null|none|n/?a|#n/a|\\n|0000-00-00.*)$"
"""What programs write for no value. Among ids these may be real, but never among numbers or times."""
_CURRENCY = (
    r"(?:(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|INR|CNY|BRL|MXN|kr\.?|zł|Kč|Rs\.?)"
)
_LABELS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n"), False
)
_SAMPLE_ROWS = 30_000
_EXACT_BITS: dict[object, int] = {pl.Float16: 11, pl.Float32: 24, pl.Float64: 53}
_ROUNDED = r"^\d[.,]\d+E\+\d+$"
_JSON_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_JSON_VALUE = rf"(?:{_JSON_STRING}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null)"
_PYTHON_VALUE = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d[\d.]*(?:e[-+]?\d+)?)"""


def to_text(raw: RawTable, cells: pl.Series) -> pl.Series:
    """Trimmed text, null where the cell is empty or a declared missing marker."""
    if cells.dtype == pl.String and cells.name in raw.trimmed:
        return cells
    if cells.dtype.is_integer() and not raw.options.missing:
        return cells.cast(pl.String)
    if cells.dtype.is_nested():
        cells = json_text(cells)
    elif cells.dtype.is_decimal():
        cells = cells.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    elif cells.dtype.is_float():
        cells = cells.fill_nan(None)
    elif cells.dtype == pl.Object:
        cells = pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells])
    return _without_missing(raw, _stripped(cells.cast(pl.String)))


def _stripped(text: pl.Series) -> pl.Series:
    """A long column with no padding stays in its file."""
    if is_long(len(text)) and all(_size(block.str.strip_chars()) == _size(block) for block in blocks_of(text)):
        return text
    return text.str.strip_chars()


def _size(text: pl.Series) -> float:
    return float(text.str.len_bytes().sum())


def to_plain_text(raw: RawTable, cells: pl.Series) -> pl.Series:
    """`to_text`, with the float 7.0 as `7`."""
    text = to_text(raw, cells)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def trim(raw: RawTable, names: Iterable[str]) -> None:
    """`to_text` on these columns where they are text, so that later calls cost nothing."""
    for name in names:
        if raw.frame.schema[name] in (pl.String, pl.Categorical):
            raw.frame = raw.frame.with_columns(to_text(raw, raw.frame[name]))
            raw.trimmed.add(name)


def _without_missing(raw: RawTable, text: pl.Series) -> pl.Series:
    blank = text.is_in(["", *raw.options.missing]) if raw.options.missing else text == ""
    return text.set(blank, None) if blank.any() else text


def is_blank(raw: RawTable, cells: pl.Series) -> pl.Series:
    if raw.options.missing or not (cells.dtype.is_numeric() or cells.dtype.is_temporal()):
        return to_text(raw, cells).is_null()
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null()


def without_no_values(raw: RawTable, text: pl.Series) -> pl.Series:
    """For numbers and times."""
    is_blank = text.str.contains(NO_VALUE)
    if not is_blank.any():
        return text
    raw.count(is_blank.sum(), f"Took {{}} like {text.filter(is_blank)[0]!r} in column {text.name!r} as empty.", "cell")
    return text.set(is_blank, None)


def to_ids(raw: RawTable, cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        raw.refuse(to_text(raw, cells), cells.is_not_null(), "is not a single id. Give each id its own row.")
    if cells.dtype.is_float():
        exact_below = 2.0 ** _EXACT_BITS[cells.dtype.base_type()]
        too_big = cells.fill_nan(None).abs() >= exact_below
        raw.refuse(cells, too_big, "is a float too large to be an exact id. Store ids as text or integers.")
        return _without_missing(raw, to_plain_text(raw, cells))
    if cells.dtype.is_integer():
        return to_text(raw, cells)
    ids = _within_id_limit(raw, to_text(raw, cells))
    sample = ids.gather_every(len(ids) // _SAMPLE_ROWS + 1)
    if sample.str.contains(_ROUNDED).any():
        note = f"Column {cells.name!r} has {{}} like 1.23E+15, which a spreadsheet may have rounded."
        raw.count(ids.str.contains(_ROUNDED).sum(), note, "id")
    # Exports that were joined may spell one whole number both ways.
    if sample.str.ends_with(".0").any() and ids.str.contains(r"^-?[0-9]+(\.0)?$").all():
        raw.notes.append(f"Removed the .0 that ends the ids in column {cells.name!r}.")
        return _without_missing(raw, ids.str.strip_suffix(".0"))
    return ids


def to_compact_ids(raw: RawTable, cells: pl.Series) -> pl.Series:
    """`to_ids`, but integers stay integers."""
    if not cells.dtype.is_integer():
        return to_ids(raw, cells)
    return cells.set(is_blank(raw, cells), None) if raw.options.missing else cells


def _within_id_limit(raw: RawTable, ids: pl.Series) -> pl.Series:
    too_long = (
        f"is longer than {MAX_ID_BYTES:,} bytes, the limit for an id. Look for an unclosed quote, or see --column."
    )
    raw.refuse(ids, ids.str.len_bytes() > MAX_ID_BYTES, too_long)
    return ids


def as_id(value: object) -> str:
    """The id that a Python or NumPy value stands for: 1, np.int64(1), 1.0 and "1" are all "1"."""
    if isinstance(value, str) or type(value) is int:
        return str(value).strip()
    raw = RawTable("ids", "The id", ReadOptions())
    raw.fill(pl.DataFrame([pl.Series([value])]), 0)
    try:
        text: str | None = to_ids(raw, raw.frame.to_series())[0]
    except HoplightError:
        text = None
    if text is None:
        raise HoplightError(f"{value!r} is not an exact id. Give text or an integer.")
    return text


def parse_numbers(raw: RawTable, text: pl.Series) -> tuple[pl.Series, str | None]:
    """Finite numbers, null for anything else, and a note where the marks in them took a guess."""
    numbers = text.cast(pl.Float64, strict=False)
    note = None
    # Spreadsheets separate with semicolons where the comma is the decimal mark, and there 2.500 is 2500.
    may_have_decimal_commas = raw.separator == ";" or raw.declared.get("decimal_mark") == ","
    may_be_grouped = may_have_decimal_commas and text.str.contains(r"^-?\d{1,3}\.\d{3}$").any()
    if may_be_grouped or numbers.null_count() > text.null_count():
        marked, is_ambiguous = _by_best_convention(raw, _without_ornament(text))
        guessed = marked.is_not_null() & (marked.ne_missing(numbers) | is_ambiguous)
        if guessed.any():
            example = guessed.arg_true()[0]
            numbers = marked
            note = f"Read numbers like {text[example]!r} in column {text.name!r} as {marked[example]}."
    return numbers.set(~numbers.is_finite(), None), note


def _by_best_convention(raw: RawTable, text: pl.Series) -> tuple[pl.Series, pl.Series | bool]:
    """With a decimal point or a decimal comma, whichever reads more cells, and the cells that could be either."""
    with_point = _with_marks(text, decimal=".", grouping=",")
    with_comma = _with_marks(text, decimal=",", grouping=".")
    if with_point.count() != with_comma.count():
        return max(with_point, with_comma, key=pl.Series.count), False
    has_commas = _writes_decimal_commas(raw, text)
    differs = with_point != with_comma
    if differs.any():
        raw.learned["decimal_mark"] = "," if has_commas else "."
    return with_comma if has_commas else with_point, differs


def _without_ornament(text: pl.Series) -> pl.Series:
    """No currency or percent sign, and a plain minus for the `(2)` and `2-` of accounts."""
    signed = text.str.normalize("NFKC").str.replace(r"^\((.+)\)$|^(.+)-$|^−(.+)$", "-${1}${2}${3}")
    return signed.str.replace_all(rf"^(-?){_CURRENCY}\s?|\s?({_CURRENCY}|%)$", "${1}")


def _with_marks(text: pl.Series, decimal: str, grouping: str) -> pl.Series:
    marks = rf"[{grouping}\s'’]"
    fits = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{decimal}]\d*)?$") | ~text.str.contains(marks)
    digits = text.str.replace_all(marks, "").str.replace(decimal, ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~fits, None)


def _writes_decimal_commas(raw: RawTable, text: pl.Series) -> bool:
    """For a column that fits both conventions, ask the rest of the table, then the separator."""
    if mark := raw.declared.get("decimal_mark"):
        return bool(mark == ",")
    sample = [cells for cells in raw.frame.head(1000) if cells.dtype == pl.String]
    for mark in ",.":
        if any(cells.str.contains(rf"^-?\d+([.,]\d{{3}})*[{mark}]\d\d?$").any() for cells in sample):
            return mark == ","
    return raw.separator == ";" and text.str.contains(",", literal=True).any()


def to_numbers(raw: RawTable, cells: pl.Series) -> pl.Series:
    if cells.dtype.is_integer() and not raw.options.missing:
        return cells.cast(pl.Float64)
    if cells.dtype == pl.Float64 and not raw.options.missing and not cells.is_infinite().any():
        return cells.fill_nan(None)
    text = to_text(raw, cells)
    numbers, note = parse_numbers(raw, text)
    if numbers.null_count() > text.null_count():
        text = without_no_values(raw, text)
        raw.refuse(text, numbers.is_null() & text.is_not_null(), f"is not a number. {CURE}")
    raw.notes += [note] if note else []
    return numbers


def to_offsets(raw: RawTable, cells: pl.Series) -> pl.Series:
    numbers = to_numbers(raw, cells)
    bad = (numbers != numbers.floor()) | ~numbers.is_between(0, 2**31)
    raw.refuse(cells, bad, "is not a character offset. Give a whole number from 0 up.")
    return numbers.cast(pl.Int64)


def parse_labels(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(_LABELS, default=None, return_dtype=pl.Boolean)


def to_labels(raw: RawTable, cells: pl.Series) -> pl.Series:
    text = to_text(raw, cells)
    labels = parse_labels(text)
    raw.refuse(text, labels.is_null() & text.is_not_null(), f"is not a label: 0/1, true/false or yes/no. {CURE}")
    return labels


def to_lists(raw: RawTable, cells: pl.Series, separator: str = "|") -> pl.Series:
    """Lists of ids, from real lists, `a|b`, JSON arrays, or the `['a', 'b']` that pandas saves."""
    if isinstance(cells.dtype, pl.List | pl.Array):
        lists = cells.cast(pl.List(cells.dtype.inner))
    elif cells.dtype.is_float():
        lists = to_ids(raw, cells).str.split("|")
    else:
        lists = _split_lists(to_text(raw, cells), separator)
    too_many = f"has more than {MAX_LIST_VALUES:,} values, the limit for a list. Keep the latest or the main ones."
    raw.refuse(cells, lists.list.len() > MAX_LIST_VALUES, too_many)
    if lists.dtype == pl.List(pl.String):
        value = pl.element().str.strip_chars()
        return lists.list.eval(value.filter(~value.is_in(["", *raw.options.missing]))).alias(cells.name)
    return _with_text_values(raw, lists.alias(cells.name))


def _with_text_values(raw: RawTable, lists: pl.Series) -> pl.Series:
    """Converts all the values as one column, and folds them back into their rows."""
    flat = pl.DataFrame({"cell": lists, "position": raw.positions}).with_row_index("row")
    flat = flat.filter(lists.list.len() > 0).explode("cell")
    inner = raw.derive(raw.table, flat, flat["position"])
    convert = to_ids if flat["cell"].dtype.is_float() else to_text
    flat = flat.with_columns(cell=convert(inner, flat["cell"].alias(lists.name)))
    folded = flat.group_by("row").agg(pl.col("cell").drop_nulls())
    rows = pl.DataFrame({"given": lists.is_not_null()}).with_row_index("row")
    rows = rows.join(folded, on="row", how="left", maintain_order="left")
    return rows.select(pl.when("given").then(pl.col("cell").fill_null([])).alias(lists.name)).to_series()


def to_number_lists(raw: RawTable, cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric():
        return cells.cast(pl.List(pl.Float64))
    lists = to_lists(raw, cells if cells.dtype.is_nested() else to_text(raw, cells))
    numbers = lists.list.eval(pl.element().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False))
    raw.refuse(
        lists.list.join("|"), numbers.list.drop_nulls().list.len() < lists.list.len(), "is not a list of numbers."
    )
    return numbers


def _split_lists(text: pl.Series, separator: str) -> pl.Series:
    is_json = text.str.contains(rf"^\[\s*(?:{_JSON_VALUE}\s*(?:,\s*{_JSON_VALUE}\s*)*)?\]$")
    is_python = text.str.contains(rf"^\[\s*(?:{_PYTHON_VALUE}[,\s]*)+\]$")
    unquoted = pl.element().str.replace(r"""(?s)^['"](.*)['"]$""", "${1}").str.replace_all(r"""\\(['"\\])""", "${1}")
    from_json = text.set(~is_json, None).str.json_decode(pl.List(pl.String))
    from_python = text.set(~is_python, None).str.extract_all(_PYTHON_VALUE).list.eval(unquoted)
    return pl.select(
        pl.coalesce(from_json, from_python, text.str.replace_all(separator, "|", literal=True).str.split("|"))
    ).to_series()
