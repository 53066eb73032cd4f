"""What was read, and what can be done with it. Nothing here imports PyTorch."""

from collections.abc import Iterable, Iterator

from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.tasks import TASKS
from hoplight.ensemble.settings import all_models
from hoplight.tables import TableReport


def reading_lines(reports: Iterable[TableReport]) -> Iterator[str]:
    for report in reports:
        kept = "" if report.rows_kept == report.rows_read else f", kept {report.rows_kept:,}"
        yield f"{report.table}: read {report.rows_read:,} rows from {report.source}{kept}"
        yield from (f"  {note}" for note in report.notes)


def policy_lines(events: Events) -> Iterator[str]:
    """What was found about the log that changes what a model learns and lists."""
    policy = events.policy
    if policy.target:
        yield f"The event to predict is {' or '.join(policy.target)}. --target chooses another."
    if events.has_weaker_kinds:
        weaker = [
            (code, name)
            for code, name in enumerate(policy.meanings)
            if (events.liked & ~events.converted)[events.name_codes == code].any()
        ]
        yield (
            "It follows "
            + ", ".join(f"{events.conversion_rates[code]:.1%} of {name}" for code, name in weaker)
            + " events."
        )
    if policy.allows_repeats:
        yield (
            f"{policy.repeat_share:.0%} of later conversions are repeats, so feeds may hold what a user had before. "
            "--exclude-seen lists only what is new to them."
        )
    if policy.is_orders:
        yield "The rows are the lines of orders, so each order is a basket and not a run of clicks."


def inspect(data: Dataset) -> str:
    """The read report, the size of the data, how much of the catalogue the graph covers, and the tasks and models.

    Args:
        data: The tables to describe.
    """
    events, catalogue, graph = data.events, data.catalogue, data.catalogue.graph
    sessions, covered = int(events.ints("session").max(initial=-1)) + 1, int(catalogue.in_graph.sum())
    lines = [
        *reading_lines(data.report),
        "",
        f"Events   {len(events):,}, {'in order' if events.ordered else 'unordered'}; "
        f"{events.liked.sum():,} show interest",
        f"Users    {len(data.users):,}" + (f"; sessions {sessions:,}" if sessions else ""),
        f"Items    {len(catalogue):,}; {events.is_new.sum():,} are new, "
        f"and {(catalogue.texts != '').sum():,} have text",
        f"Graph    {len(graph.triples):,} triples of {len(graph.relations):,} relations; "
        f"it covers {covered:,} items ({covered / len(catalogue):.0%})",
    ]
    if events.scale:
        lines.append(
            f"Ratings  {events.scale[0]:g} to {events.scale[1]:g}; from {sum(events.scale) / 2:g} they count as likes"
        )
    lines += policy_lines(events)
    lines.append("")
    obstacles = {name: model().obstacle(data) for name, model in all_models().items()}
    for task in TASKS:
        able = [name for name, model in all_models().items() if task.name in model.tasks and not obstacles[name]]
        missing = task.missing(data)
        lines.append(f"{task.name:9}" + (", ".join(able) if missing is None else f"needs {missing}"))
    lines += [f"Not {name}: {obstacle}" for name, obstacle in obstacles.items() if obstacle]
    return "\n".join(lines)
