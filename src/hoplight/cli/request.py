"""The fields of a request, as options of the command line."""

from dataclasses import make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from hoplight.cli.options import Ids, Repeated
from hoplight.query import OPTION_FIELDS, QUERY_FIELDS, Field, FieldKind

_TYPES: dict[FieldKind, Any] = {
    FieldKind.ID: str | None,
    FieldKind.IDS: Ids,
    FieldKind.NUMBERS: Annotated[list[float] | None, Parameter(consume_multiple=True)],
    FieldKind.COUNT: int,
    FieldKind.TEXT: str | None,
    FieldKind.TEXTS: Repeated,
    FieldKind.FLAG: bool | None,
    FieldKind.ATTRIBUTES: Repeated,
    FieldKind.TIME: str | None,
    FieldKind.ITEM_TABLE: Path | None,
    FieldKind.BOOSTS: Repeated,
    FieldKind.PINS: Repeated,
    FieldKind.SHARE: float | None,
    FieldKind.OFFSET: int | None,
}


def _option(name: str, field: Field) -> tuple[str, Any, Any]:
    spelling = f"-{name}" if len(name) == 1 else None
    parameter = Parameter(
        name=f"--{name.removesuffix('s')}".replace("_", "-") if field.kind is FieldKind.ATTRIBUTES else spelling,
        help=field.description,
        negative=f"--{field.opposite}".replace("_", "-") if field.opposite else (),
    )
    return name, Annotated[_TYPES[field.kind], parameter], field.default


def options_for(fields: dict[str, Field]) -> Any:
    """A dataclass whose fields cyclopts takes for options."""
    options = [_option(name, field) for name, field in fields.items()]
    # cyclopts does not look inside a class that seems to come from the standard library.
    made = make_dataclass("Request", options, namespace={"__module__": __name__}, frozen=True, kw_only=True)
    return Parameter(name="*", group="Request")(made)


if TYPE_CHECKING:
    RequestOptions = Any
else:
    RequestOptions = options_for(QUERY_FIELDS | OPTION_FIELDS)
NO_REQUEST = RequestOptions()
