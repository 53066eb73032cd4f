"""Jobs' figures as Markdown, between a page's `<!-- figures: NAME -->` and `<!-- end -->`.

No figure depends on this package, so a change here keeps them all.
"""

import re

from benchmarks.page import accuracy, speed
from benchmarks.page.markdown import Figures, as_printed

_MARKED = re.compile(r"(<!-- figures: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
TABLES = {
    "logs": accuracy.logs,
    "logs-in-brief": accuracy.logs_in_brief,
    "papers": accuracy.papers,
    "papers-in-brief": accuracy.papers_in_brief,
    "updates": accuracy.updates,
    "peers": speed.peers,
    "speed": speed.models,
    "commands": speed.commands,
    "server": speed.server,
    "soak": speed.soak,
    "scale": speed.scale,
    **{name: as_printed(name) for name in ("reasons", "placements", "reading", "items")},
}


def filled(page, records, results):
    """Whatever stood between the marks is replaced. `records` has each job's by its name, or None if it has not run."""

    def between_marks(name):
        if name == "origin":
            return f"Every table is of the package as of commit `{results.commit}`, on one machine: {results.machine}."
        figures = Figures(records)
        return "\n\n".join([*TABLES[name](figures), *figures.note_on_missing()])

    return _MARKED.sub(lambda mark: f"{mark[1]}{between_marks(mark[2])}\n{mark[3]}", page)
