"""Users' attributes as numbered traits, such as `country=france`. Numbers fall into bands."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.tables.people import ATTRIBUTE

_LEAST_HOLDERS = 2
_MOST_TRAITS = 5000
_BANDS = 5
_FEW_NUMBERS = 12
_FACTS = pl.Schema({"user": pl.String(), "name": pl.String(), "value": pl.String()})
_TRAITS = pl.Schema({"name": pl.String(), "value": pl.String(), "lowest": pl.Float64()})


@dataclass(frozen=True)
class People:
    """What a users table says, and the traits that it and the log's attributes have.

    Attributes:
        facts: `user`, `name` and `value`, with raw ids, since a user may have no events yet.
        traits: `name`, `value`, and for a band of numbers its `lowest`. A trait's code is its row.
    """

    facts: pl.DataFrame
    traits: pl.DataFrame

    @classmethod
    def nobody(cls) -> Self:
        return cls(_FACTS.to_frame(), _TRAITS.to_frame())

    @classmethod
    def build(cls, users: pl.DataFrame | None, rows: pl.DataFrame) -> Self:
        """From a users table, and `Events.rows`. A column such as an e-mail address makes no trait, and is not kept."""
        facts = _FACTS.to_frame() if users is None else _as_facts(users)
        numeric = [] if users is None else [name for name in users.columns if users[name].dtype.is_numeric()]
        held = pl.concat([facts.drop("user"), _latest_in_log(rows).drop("owner")])
        bands = [_bands(name, users[name]) for name in numeric if users is not None]
        banded = [name for one in bands for name in one["name"].head(1)]
        counts = held.filter(~pl.col("name").is_in(banded)).group_by("name", "value").len()
        is_telling = (pl.col("len") >= _LEAST_HOLDERS) & (pl.col("len").mean().over("name") >= 1.5)
        common = counts.filter(is_telling).sort("len", "name", "value", descending=[True, False, False])
        words = common.head(_MOST_TRAITS).select("name", "value", lowest=pl.lit(None, pl.Float64))
        traits = pl.concat([words, *bands])
        return cls(facts.filter(pl.col("name").is_in(traits["name"].implode())), traits)

    def __len__(self) -> int:
        return len(self.traits)

    def extended(self, later: "People") -> Self:
        """Known traits keep their codes, and a later value replaces a user's earlier one."""
        known_bands = self.traits.drop_nulls("lowest")["name"].implode()
        added = later.traits.filter(~pl.col("name").is_in(known_bands))
        added = added.join(self.traits, ["name", "value"], "anti", maintain_order="left")
        kept = self.facts.join(later.facts, ["user", "name"], "anti", maintain_order="left")
        return type(self)(pl.concat([kept, later.facts]), pl.concat([self.traits, added]))

    def without(self, users: Collection[str]) -> Self:
        is_erased = self.facts["user"].is_in(list(users))
        return replace(self, facts=self.facts.filter(~is_erased)) if is_erased.any() else self

    def code_of(self, name: str, value: str) -> int:
        """-1 for a trait that it does not know."""
        name, value = name.strip().casefold(), value.strip().lower()
        if name not in self._bands:
            return self._codes.get((name, value), self._codes.get((name, value.removesuffix(".0")), -1))
        lowest, codes = self._bands[name]
        try:
            return int(codes[max(0, int(np.searchsorted(lowest, float(value), "right")) - 1)])
        except ValueError:
            return -1

    def spelled(self, trait: int) -> tuple[str, str]:
        """Its name, and its value as a reason may show it."""
        name, value, _ = self.traits.row(trait)
        return name, value.upper() if len(value) <= 3 else value.title()

    def of_users(self, users: Sequence[str | None]) -> Ragged:
        """The traits that the users table gives each."""
        ids, traits = self._by_user
        return traits.take(ids.look_up(users))

    def of_owners(self, rows: pl.DataFrame, users: Vocabulary, owner_count: int) -> Ragged:
        """The traits of each owner of `Events.rows`. The latest value in the log beats the table's."""
        logged = _latest_in_log(rows)
        listed = self.facts.select(owner=users.encode(self.facts["user"]), name="name", value="value")
        listed = listed.filter(pl.col("owner") >= 0).join(logged, ["owner", "name"], "anti", maintain_order="left")
        both = pl.concat([listed, logged])
        return self._grouped(both["owner"].to_numpy(), both, owner_count)

    def overridden(self, known: Ragged, given: Ragged) -> Ragged:
        """Each row's `given` traits, and those `known` under other names."""
        names = [replace(traits, values=self._name_codes[traits.values]) for traits in (known, given)]
        return known.filter(~names[0].among(names[1])).followed_by(given)

    def _grouped(self, rows: Ints, facts: pl.DataFrame, size: int) -> Ragged:
        distinct = facts.select("name", "value").unique()
        codes = distinct.with_columns(code=np.array([self.code_of(*fact) for fact in distinct.rows()], np.int64))
        found = facts.join(codes, ["name", "value"], "left", maintain_order="left")["code"].to_numpy()
        return Ragged.from_rows(rows[found >= 0], found[found >= 0], size)

    @cached_property
    def _by_user(self) -> tuple[Vocabulary, Ragged]:
        ids = Vocabulary.of(self.facts["user"])
        return ids, self._grouped(ids.encode(self.facts["user"]), self.facts, len(ids))

    @cached_property
    def _codes(self) -> dict[tuple[str, str], int]:
        return {trait: code for code, trait in enumerate(self.traits.select("name", "value").rows())}

    @cached_property
    def _name_codes(self) -> Ints:
        return self.traits["name"].rank("dense").to_numpy().astype(np.int64)

    @cached_property
    def _bands(self) -> dict[str, tuple[np.ndarray, Ints]]:
        bands = self.traits.with_row_index("code").drop_nulls("lowest").partition_by("name")
        return {one["name"][0]: (one["lowest"].to_numpy(), one["code"].to_numpy()) for one in bands}


def _as_facts(users: pl.DataFrame) -> pl.DataFrame:
    parts = [_FACTS.to_frame()]
    for name, dtype in users.drop("user").schema.items():
        if dtype != pl.List(pl.Float32):
            values = users.select("user", name=pl.lit(name.casefold()), value=pl.col(name))
            values = values.explode("value") if isinstance(dtype, pl.List) else values
            text = pl.col("value").cast(pl.String).str.to_lowercase().str.strip_suffix(".0")
            parts.append(values.with_columns(text).drop_nulls())
    return pl.concat(parts)


def _latest_in_log(rows: pl.DataFrame) -> pl.DataFrame:
    """`owner`, `name` and `value`."""
    parts = [pl.DataFrame(schema={"owner": pl.Int64, "name": pl.String, "value": pl.String})]
    for column in [name for name in rows.columns if name.startswith(ATTRIBUTE)]:
        latest = rows.select(pl.col("owner").cast(pl.Int64), value=pl.col(column)).drop_nulls()
        latest = latest.unique("owner", keep="last", maintain_order=True)
        name = pl.lit(column.removeprefix(ATTRIBUTE).casefold())
        parts.append(latest.select("owner", name=name, value=pl.col("value").cast(pl.String).str.to_lowercase()))
    return pl.concat(parts)


def _bands(name: str, numbers: pl.Series) -> pl.DataFrame:
    """Bands of equal size, or none where there are so few numbers that each is a trait."""
    if numbers.n_unique() <= _FEW_NUMBERS:
        return _TRAITS.to_frame()
    lowest = np.unique(np.quantile(numbers.drop_nulls().to_numpy(), np.arange(_BANDS) / _BANDS, method="lower"))
    return pl.DataFrame([(name.casefold(), f"from {one:g}", one) for one in lowest], _TRAITS, orient="row")
