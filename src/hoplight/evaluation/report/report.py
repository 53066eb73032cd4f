"""What `evaluate` returns."""

import json
import os
from dataclasses import fields
from pathlib import Path

from hoplight.evaluation.files import check_destination, write_text
from hoplight.evaluation.report.figures import Figures
from hoplight.evaluation.report.page import as_page
from hoplight.evaluation.report.terminal import as_text

FORMATS = (".html", ".json")


class Report(Figures):
    """Models side by side, best first. Print it, read its frames, or save it as a page or as JSON."""

    def to_json(self) -> str:
        """Every field, with each frame as a list of rows."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return json.dumps(values, default=lambda frame: frame.fill_nan(None).to_dicts(), indent=1, allow_nan=False)

    def to_html(self) -> str:
        """One page with no scripts, which loads nothing else."""
        return as_page(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the report.

        Args:
            path: A `.html` or a `.json` file.
        """
        check_destination(path, FORMATS)
        write_text(path, self.to_html() if Path(path).suffix.lower() == ".html" else self.to_json())

    def __repr__(self) -> str:
        return as_text(self)
