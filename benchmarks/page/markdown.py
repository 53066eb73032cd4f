"""What every table is made from."""

from collections import defaultdict

_SPELLINGS = {"cpu": "CPU", "gb": "GB", "mb": "MB", "ndcg": "NDCG", "rmse": "RMSE", "auc": "AUC", "mrr": "MRR"}


class Figures:
    """The jobs' records, as one table reads them. It notes those that were wanted and have not run."""

    def __init__(self, records):
        self._records = records
        self._missing = set()

    def record(self, job):
        if self._records[job] is None:
            self._missing.add(job)
        return self._records[job]

    def rows(self, job):
        record = self.record(job)
        return [] if record is None else record["rows"]

    def jobs_under(self, name):
        return [job for job in self._records if job.split("/")[0] == name]

    def rows_under(self, name):
        return [row for job in self.jobs_under(name) for row in self.rows(job)]

    def note_on_missing(self):
        count = len(self._missing)
        return [f"Not run on this commit: {count} {'job' if count == 1 else 'jobs'} of this table."] if count else []


def heading(field):
    words = " ".join(_SPELLINGS.get(word, word) for word in field.split("_"))
    return words if words.startswith("p99") else words[:1].upper() + words[1:]


def metric_name(metric):
    name, at, k = metric.partition("@")
    return heading(name) + at + k


def cell(value):
    if value is None:
        return ""
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value).replace("|", r"\|")


def table(header, rows):
    lines = ["| " + " | ".join(map(cell, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def tables_by_fields(rows):
    """A table for the rows of each set of fields."""
    alike = defaultdict(list)
    for row in rows:
        alike[tuple(row)].append(row.values())
    return [table([*map(heading, fields)], values) for fields, values in alike.items()]


def as_printed(name):
    return lambda figures: tables_by_fields(figures.rows_under(name))
