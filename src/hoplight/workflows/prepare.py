"""The papers' preparation steps: from clean tables to a training folder and a test file."""

import math
import os
import shutil
import uuid
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from hoplight.errors import HoplightError
from hoplight.tables import TABLES, Tables, write_table
from hoplight.workflows.recipe import Recipe

_ITEM_FACTS = {"items": "item", "entities": "entity", "mentions": None}  # Each with the column that must be unique.


def check_destination(out: str | os.PathLike[str]) -> None:
    if os.path.lexists(out) and (not Path(out).is_dir() or any(Path(out).iterdir())):
        raise HoplightError(f"{out} exists, and prepare replaces nothing. Give a new or empty folder to --out.")


def prepare(tables: Tables, out: str | os.PathLike[str], recipe: Recipe, test: Tables | None = None) -> list[str]:
    """Write `out/train/*.parquet` and `out/test.parquet`. Returns notes that count what each step did.

    `test` is a publisher's own test part. Its rows are not filtered, and its item facts join the training tables.
    """
    recipe.check(test is not None)
    check_destination(out)
    steps, given = _Steps(recipe), tables.interactions
    tables = replace(tables, interactions=steps.filtered(tables))
    if recipe.linked_only and tables.items is not None and tables.links is not None:
        linked = pl.col("item").is_in(tables.links["item"].implode())
        tables = replace(tables, items=steps.keep(tables.items, linked, "of the items table with no link"))
    if test is not None:
        tables = _with_facts_of(tables, test)
        held = {"test": test.interactions if test.impressions is None else test.impressions}
    elif tables.impressions is not None:
        tables, held = steps.split_impressions(tables, tables.impressions)
    else:
        train, held = steps.split(steps.with_negatives(tables, given))
        tables = replace(tables, interactions=train)
    if recipe.known_users_only:
        tables, held = steps.known_users(tables, held)
    if recipe.sessions:
        tables, held = steps.next_items(tables, held["test"])
    files = {f"train/{name}": frame for name in TABLES if (frame := getattr(tables, name)) is not None} | held
    for name in ("train/interactions", "test"):
        if files[name].is_empty():
            raise HoplightError(
                " ".join([f"No rows are left for {name}. Loosen the filters or the split.", *steps.notes])
            )
    _write(files, Path(out))
    return steps.notes + [f"Wrote {len(frame):,} rows to {Path(out, name)}.parquet." for name, frame in files.items()]


class _Steps:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.notes: list[str] = []

    def keep(self, rows: pl.DataFrame, wanted: pl.Expr, others: str) -> pl.DataFrame:
        kept = rows.filter(wanted)
        if dropped := len(rows) - len(kept):
            self.notes.append(f"Dropped {dropped:,} row{'' if dropped == 1 else 's'} {others}.")
        return kept

    def owned(self, rows: pl.DataFrame, owner: str, option: str) -> pl.DataFrame:
        return self.keep(rows, _column(rows, owner, option).is_not_null(), f"with no {owner}")

    def filtered(self, tables: Tables) -> pl.DataFrame:
        """One pass, as in SR-GNN: short sessions, rare items, then the sessions that this has made short."""
        rows, recipe = tables.interactions, self.recipe
        owner = "session" if recipe.sessions or "user" not in rows else "user"
        if recipe.sessions:
            rows = self.owned(rows, owner, "--sessions").drop("user", strict=False)
        if recipe.linked_only:
            if tables.links is None:
                raise HoplightError("--linked-only needs a links table. Give one with --links.")
            rows = self.keep(rows, pl.col("item").is_in(tables.links["item"].implode()), "whose item has no link")
        if recipe.min_rating is not None:
            high = (_column(rows, "rating", "--min-rating") >= recipe.min_rating).fill_null(True)
            rows = self.keep(rows, high, f"rated below {recipe.min_rating:g}").drop("rating")
        if recipe.min_length > 1 or recipe.min_item_count > 1:
            long = (pl.len().over(owner) >= recipe.min_length) | pl.col(owner).is_null()
            short = f"of {owner}s with fewer than {recipe.min_length} rows"
            common = pl.len().over("item") >= recipe.min_item_count
            rows = self.keep(rows, long, short)
            rows = self.keep(rows, common, f"of items with fewer than {recipe.min_item_count} rows")
            rows = self.keep(rows, long, f"{short} left")
        return rows

    def with_negatives(self, tables: Tables, given: pl.DataFrame) -> pl.DataFrame:
        """Drawn once, before the split, from the items of which the user has no row at all in `given`."""
        rows, recipe = tables.interactions, self.recipe
        if not recipe.negatives:
            return rows
        if "label" in rows:
            raise HoplightError("The interactions have labels already. Leave out --negatives.")
        rows = self.owned(rows, "user", "--negatives")
        if "weight" in rows:
            rows = self.keep(rows, pl.col("weight") > 0, "with a weight of 0 or less")
        likes = self.keep(rows, pl.struct("user", "item").is_first_distinct(), "repeating a user and item")
        listing = tables.links if recipe.linked_only and tables.links is not None else likes
        pool = listing.select("item").unique(maintain_order=True).with_row_index("number")
        met = given.join(pool, on="item").group_by("user").agg(pl.col("number").unique().sort())
        users = likes.group_by("user", maintain_order=True).len().join(met, on="user", maintain_order="left")
        generator, drawn = np.random.default_rng(recipe.seed), [np.empty(0, np.int64)]
        for count, numbers in zip(users["len"], users["number"], strict=True):
            free = len(pool) - len(numbers)
            ranks = generator.choice(free, min(count * recipe.negatives, free), replace=False)
            # The r-th free item lies past as many met items as have at most r free items before them.
            drawn.append(ranks + np.searchsorted(numbers.to_numpy() - np.arange(len(numbers)), ranks, side="right"))
        owners = users["user"].gather(np.repeat(np.arange(len(users)), [len(ranks) for ranks in drawn[1:]]))
        refusals = pl.DataFrame([owners, pool["item"].gather(np.concatenate(drawn))]).with_columns(label=False)
        self.notes.append(f"Drew {len(refusals):,} negatives for {len(likes):,} positives.")
        return pl.concat([likes.select("user", "item", label=True), refusals])

    def split(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
        recipe = self.recipe
        if recipe.test_days is not None:
            time = _column(rows, "time", "--test-days")
            train, test = self.by_days(rows, time.max().over("session") if recipe.sessions else time, recipe.test_days)
            return train, {"test": test}
        if recipe.test_latest is not None:
            user, _ = (_column(rows, name, "--test-latest") for name in ("user", "time"))
            latest = (pl.len() - pl.int_range(pl.len()) <= pl.len() * recipe.test_latest + 1e-9).over(user)
            latest &= user.is_not_null()
            return rows.filter(~latest), {"test": rows.filter(latest)}
        # NumPy's legacy generator never changes, and is the one with which GLocal-K drew its split.
        places = np.argsort(np.random.RandomState(recipe.seed).permutation(len(rows)))
        tested, validated = (_part(len(rows), share or 0) for share in (recipe.test_share, recipe.validation_share))
        held = {"test": rows.filter(places < tested)}
        if validated:
            held["validation"] = rows.filter((places >= tested) & (places < tested + validated))
        return rows.filter(places >= tested + validated), held

    def by_days(self, rows: pl.DataFrame, time: pl.Expr, days: float) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Training lies strictly before the cut and the test strictly after it, as in SR-GNN."""
        time = time.dt.truncate("1d") if self.recipe.whole_days else time
        dated = rows.with_columns(when=time).with_columns(cut=pl.col("when").max() - timedelta(days=days))
        dated = self.keep(dated, pl.col("when").ne_missing(pl.col("cut")), "on the cut between training and test")
        later = (pl.col("when") > pl.col("cut")).fill_null(False)
        return dated.filter(~later).select(rows.columns), dated.filter(later).select(rows.columns)

    def split_impressions(self, tables: Tables, shown: pl.DataFrame) -> tuple[Tables, dict[str, pl.DataFrame]]:
        if self.recipe.test_days is None:
            raise HoplightError("Impressions are split whole and by time. Give --test-days or --test.")
        train, test = self.by_days(shown, _column(shown, "time", "--test-days"), self.recipe.test_days)
        rows = tables.interactions
        if "time" in rows:
            earlier = (pl.col("time") < pl.lit(test["time"]).min()).fill_null(True)
            rows = self.keep(rows, earlier, "of interactions from the test period")
        return replace(tables, interactions=rows, impressions=train), {"test": test}

    def known_users(self, tables: Tables, held: dict[str, pl.DataFrame]) -> tuple[Tables, dict[str, pl.DataFrame]]:
        rows = tables.interactions
        likes = rows.filter("label") if "label" in rows else rows
        known = _column(rows, "user", "--known-users-only").is_in(likes["user"].implode()).fill_null(False)
        parts = {
            name: self.keep(part, known, f"from {name} whose user has no positive in training")
            for name, part in {"training": rows, **held}.items()
        }
        return replace(tables, interactions=parts.pop("training")), parts

    def next_items(self, tables: Tables, test: pl.DataFrame) -> tuple[Tables, dict[str, pl.DataFrame]]:
        """A session of L clicks is L - 1 examples, each a prefix and the item after it."""
        rows, items = tables.interactions, tables.interactions["item"].unique(maintain_order=True)
        test = self.owned(test, "session", "--sessions")
        test = self.keep(test, pl.col("item").is_in(items.implode()), "from test whose item is not in training")
        test = self.keep(test, pl.len().over("session") > 1, "from test that are alone in their session")
        sessions = test.group_by("session", maintain_order=True).agg(clicks="item")
        examples = sessions.with_columns(at=pl.int_ranges(1, pl.col("clicks").list.len())).explode("at")
        clicks = pl.col("clicks").list
        examples = examples.select(session=clicks.head(pl.col("at")), item=clicks.get(pl.col("at")))
        if self.recipe.last_fraction:
            # The latest sessions fill the quota. The one that overflows it gives its shortest prefixes.
            ends = rows.with_row_index("row").group_by("session").agg(pl.max("row"), size=pl.len().cast(pl.Int64) - 1)
            quota = _part(int(ends["size"].sum()), self.recipe.last_fraction)
            room = quota - pl.col("size").cum_sum() + pl.col("size")
            rooms = ends.sort("row", descending=True).select("session", room=room)
            fits = (pl.col("room") > 0) & (pl.int_range(pl.len()).over("session") <= pl.col("room"))
            rows = rows.join(rooms, on="session", maintain_order="left")
            rows = self.keep(rows, fits, f"before the last {quota:,} examples").drop("room")
            if tables.items is None:  # The candidates are still all the items of the training period.
                tables = replace(tables, items=items.to_frame())
        return replace(tables, interactions=rows), {"test": examples}


def _column(rows: pl.DataFrame, role: str, option: str) -> pl.Expr:
    if role not in rows:
        raise HoplightError(f"{option} needs a {role} column. Name it with --column {role}=NAME, or drop the option.")
    return pl.col(role)


def _part(total: int, share: float) -> int:
    return math.floor(total * share + 1e-9)  # 100 * 0.29 is just under 29.


def _with_facts_of(tables: Tables, test: Tables) -> Tables:
    """What is known before the test's rows happen: its items, and the histories behind its impressions."""
    merged = {}
    for name, key in _ITEM_FACTS.items():
        if parts := [part for part in (getattr(tables, name), getattr(test, name)) if part is not None]:
            merged[name] = pl.concat(parts, how="diagonal_relaxed").unique(key, keep="first", maintain_order=True)
    if test.impressions is not None and "time" not in test.interactions:
        keys = [name for name in ("user", "item") if name in tables.interactions and name in test.interactions]
        histories = test.interactions.join(tables.interactions, on=keys, how="anti", maintain_order="left")
        merged["interactions"] = pl.concat([tables.interactions, histories], how="diagonal_relaxed")
    return replace(tables, **merged)


def _write(files: dict[str, pl.DataFrame], out: Path) -> None:
    """All or nothing. `rmdir` and `rename` both fail on a folder that someone has filled in the meantime."""
    target = out.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        (draft / "train").mkdir(parents=True)
        for name, frame in files.items():
            write_table(frame, draft / f"{name}.parquet")
        if target.exists():
            target.rmdir()
        draft.rename(target)
    except OSError as error:
        raise HoplightError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
