"""The tables of time and memory."""

from benchmarks.page.markdown import cell, table, tables_by_fields

_SERVER_LINES = {
    "Requests a second, over 32 connections": ("throughput", "per_second"),
    "The server's CPU ms for each": ("throughput", "server_cpu_ms_per_request"),
    "One request at a time, median ms": ("latency", "median_ms"),
    "The same, p99 ms": ("latency", "p99_ms"),
    "Memory, MB": ("latency", "memory_mb"),
}
_SERVERS = {
    "One worker": ("server/one", "this"),
    "Two workers": ("server/two", "this"),
    "Version 0.1": ("server/one", "beside"),
}


def _duration(seconds):
    return f"{cell(seconds)} s" if seconds >= 1 else f"{cell(seconds * 1000)} ms"


def _two_digits(seconds):
    return f"{seconds:.0f}" if seconds >= 10 else f"{seconds:.2g}" if seconds >= 0.001 else "<0.001"


def _beside_version_0_1(figures):
    ours, theirs = figures.record("fit/online-retail/auto"), figures.record("version-0.1")
    if ours is None or theirs is None:
        return []
    work = "`fit` with no options on Online Retail"
    return [{"work": work, "peer": "Hoplight 0.1", "ours": ours["cpu_s"], "theirs": theirs["cpu_s"]}]


def peers(figures):
    lines = [
        [
            row["work"],
            row["peer"],
            _duration(row["ours"]),
            _duration(row["theirs"]),
            f"{row['theirs'] / row['ours']:.1f}",
        ]
        for row in (*figures.rows_under("peers"), *_beside_version_0_1(figures))
    ]
    return [table(["Work", "Peer", "Hoplight", "The peer", "Times as fast"], lines)] if lines else []


def _steps_of(row):
    return {step: _two_digits(seconds) for step, seconds in row.items() if step not in ("subject", "events")}


def models(figures):
    """A table for each size of log."""
    rows = figures.rows_under("speed")
    tables = []
    for events in sorted({row["events"] for row in rows}):
        lines = [[f"`{row['subject']}`", *_steps_of(row).values()] for row in rows if row["events"] == events]
        tables.append(table([f"{events:,} events", *_steps_of(rows[0])], lines))
    return tables


def commands(figures):
    rows = figures.rows("commands")
    lines = [[f"{row['events']:,} events", *_steps_of(row).values()] for row in rows]
    return [table(["Log", *_steps_of(rows[0])], lines)] if rows else []


def server(figures):
    columns = {}
    for title, (job, name) in _SERVERS.items():
        if by_measure := {row["measure"]: row for row in figures.rows(job) if row["server"] == name}:
            columns[title] = by_measure
    lines = [
        [title, *(by_measure[measure][field] for by_measure in columns.values())]
        for title, (measure, field) in _SERVER_LINES.items()
    ]
    failures = [sum(row["failed"] for row in by_measure.values()) for by_measure in columns.values()]
    return [table(["", *columns], [*lines, ["Failed requests", *failures]])] if columns else []


def soak(figures):
    """Its last row sums up the samples."""
    return tables_by_fields(figures.rows("soak")[-1:])


def scale(figures):
    rows = [{"log": job.split("/")[1]} | row for job in figures.jobs_under("scale") for row in figures.rows(job)]
    return tables_by_fields(rows)
