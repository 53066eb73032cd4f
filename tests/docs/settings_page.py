"""Writes docs/settings.md from the settings classes. Run it as a module."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

from hoplight.ensemble.settings import all_models
from hoplight.models.base.settings import Settings

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
OPENING = """# Settings

Pass these as `--set name=value`, or to the settings class in Python: `hoplight.RippleNet(preset="paper", hops=3)`.
Lists are written with commas. A default of `none` is worked out from the data, or chosen on validation. The `paper`
column gives that preset's value where it differs.
"""


def shown(value):
    text = (
        ",".join(map(str, value))
        if isinstance(value, tuple)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )
    return f"`{text.lower()}`"


@cache
def docstrings(settings):
    """Of a class's own fields. pydantic could read them, but every command would then wait for it."""
    statements = ast.parse(inspect.getsource(settings)).body[0].body
    return {
        field.target.id: after.value.value
        for field, after in pairwise(statements)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def row(model, name):
    field, paper = model.model_fields[name], model.presets.get("paper")
    inherited = (docstrings(base).get(name) for base in model.__mro__ if issubclass(base, Settings))
    meaning = " ".join((next(filter(None, inherited))).split())
    meaning += "".join(f" At most {bound.le:,}." for bound in field.metadata if hasattr(bound, "le"))
    if get_origin(field.annotation) is Literal:
        meaning += f" One of {', '.join(map(shown, get_args(field.annotation)))}."
    presets = [] if paper is None else [shown(paper[name]) if paper.get(name, field.default) != field.default else ""]
    return "| " + " | ".join([f"`{name}`", shown(field.default), *presets, meaning]) + " |"


def page():
    lines = [OPENING]
    for name, model in all_models().items():
        headers = ["Setting", "Default", *["`paper`"] * bool(model.presets), "Meaning"]
        lines += [
            f"## {name}\n",
            f"`hoplight.{model.__name__}`. {model.__doc__}\n",
            f"| {' | '.join(headers)} |",
            "|---" * len(headers) + "|",
        ]
        lines += [*(row(model, setting) for setting in model.model_fields), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
