"""The command that teaches a saved model."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hoplight.cli.options import READING, TABLE_FILES, Ids, Reading, StorePlace, TableFiles, read_data, tell
from hoplight.errors import HoplightError

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset
    from hoplight.tables import ReadOptions
    from hoplight.workflows.update import NewItems


def update(
    model: Path,
    new_data: str | None = None,
    /,
    *,
    store: StorePlace = None,
    forget: Ids = None,
    force: bool = False,
    refit: Annotated[bool | None, Parameter(negative="--no-refit")] = None,
    seed: int = 0,
    device: str = "cpu",
    time_budget: str | None = None,
    quiet: bool = False,
    tables: TableFiles = TABLE_FILES,
    reading: Reading = READING,
) -> None:
    """Teach a model new data, and replace its folder atomically.

    Args:
        model: A model folder.
        new_data: New data, which is read by the model's schema. By default, the store's events.
        forget: Users whose events to drop.
        force: Replace the model even with one that is clearly worse.
        refit: Whether to fit afresh on all that the model then holds. By default, once its log has grown by half.
        seed: The same seed gives the same model.
        device: A PyTorch device, such as cuda.
        time_budget: The most time to train for, such as 90s or 5m.
        quiet: Say nothing.
    """
    from hoplight.console import Reporter
    from hoplight.recommender.folder import writers_turn
    from hoplight.store import NO_STORE, default_place, find_store, names_a_store
    from hoplight.tables.schema import with_schema
    from hoplight.workflows import update as workflow
    from hoplight.workflows.load import load

    reporter = Reporter(quiet)
    with writers_turn(model, reporter.say):
        loaded = load(model, device, store=NO_STORE)
        options = reading.options()
        options = with_schema(replace(options, schema=options.schema or loaded.metadata.schema))
        if new_data is not None and names_a_store(new_data) and not _holds_interactions(new_data, options):
            store, new_data = new_data, None
        data: Dataset | NewItems | None = None
        if new_data is not None:
            data = read_data(new_data, tables, options, quiet)
        elif any(asdict(tables).values()):
            data = _read_items(tables, options, quiet)
        place = find_store(model, store)
        if data is None and place is None and not forget and not refit:
            raise HoplightError(f"There is no event store at {default_place(model)}. Give new data, or --store.")
        loaded.provenance = replace(loaded.provenance, store=place)
        # Files often hold the same events as the store, at times that cannot always be matched.
        learned_store = place if new_data is None else None
        updated = workflow.update(
            loaded,
            data,
            store=learned_store,
            forget=forget or (),
            force=force,
            refit=refit,
            seed=seed,
            time_budget=time_budget,
            quiet=quiet,
        )
        updated.save(model)
    reporter.say(f"Saved the model in {model}.")


def _holds_interactions(place: str, options: "ReadOptions") -> bool:
    """An SQLite file may be a shop's database as well as an event store."""
    from hoplight.tables.sources.databases import table_names
    from hoplight.tables.sources.queries import tables_in

    needed = tables_in(options.query_for("interactions") or "") or ["interactions"]
    if not Path(place).is_file() or place.endswith(".events.sqlite"):
        return False
    return {name.lower() for name in needed} <= {name.lower() for name in table_names(place)}


def _read_items(tables: TableFiles, options: "ReadOptions", quiet: bool) -> "NewItems":
    from hoplight.tables import read_items, read_table
    from hoplight.workflows.update import NewItems

    if tables.items is None or tables.impressions or tables.pairs:
        raise HoplightError("With no interactions, an update takes --items, and perhaps the graph's tables with it.")
    rows, source, report = read_items(tables.items, options)
    paths = {name: path for name, path in asdict(tables).items() if path and name != "items"}
    graph_tables = {name: read_table(name, path, options) for name, path in paths.items()}
    tell([report, *(report for _, report in graph_tables.values())], quiet)
    return NewItems(rows, source, {name: frame for name, (frame, _) in graph_tables.items()})
