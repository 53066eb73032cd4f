"""The films, and simulated viewers who follow directors, stars, genres and languages through them."""

from collections import defaultdict
from datetime import datetime, timedelta
from importlib.resources import files

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints

VIEWERS = 300
_START = datetime(2024, 1, 1)
_DAYS = 180
# How readily a viewer takes to one value of each attribute.
_APPEALS = {"director": 3.0, "starring": 1.5, "genre": 0.6, "language": 1.0}
_LOYALTY = 0.85


def films_csv() -> bytes:
    return files("hoplight.demo").joinpath("films.csv").read_bytes()


def simulate(viewers: int = VIEWERS) -> pl.DataFrame:
    """`user`, `session`, `item` and `time`. Each viewer has three linked tastes, and each visit follows one."""
    films = pl.read_csv(films_csv())
    rng = np.random.default_rng(0)
    members, appeals = _tastes(films)
    fame = rng.lognormal(0, 0.5, len(films))
    rows = []
    for viewer in range(1, viewers + 1):
        tastes = [int(rng.choice(len(members), p=appeals / appeals.sum()))]
        for _ in range(2):
            # The next taste tends to share films with the last, as a director's fans take to his stars.
            odds = appeals * (0.02 + members[:, members[tastes[-1]]].any(axis=1))
            odds[tastes] = 0
            tastes.append(int(rng.choice(len(members), p=odds / odds.sum())))
        unseen = fame.copy()
        for visit, day in enumerate(np.sort(rng.choice(_DAYS, rng.integers(3, 7), replace=False)), 1):
            start = _START + timedelta(days=int(day), minutes=int(rng.integers(8 * 60, 23 * 60)))
            watched = _visit(members[tastes], unseen, rng)
            rows += [
                (f"simulated-{viewer}", f"visit-{viewer}-{visit}", films["item"][film], start + timedelta(minutes=at))
                for at, film in enumerate(watched.tolist())
            ]
    return pl.DataFrame(rows, ["user", "session", "item", "time"], orient="row").sort("time", maintain_order=True)


def _tastes(films: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Which films belong to each taste, and how common the taste is."""
    holders: dict[tuple[str, str], list[int]] = defaultdict(list)
    for attribute in _APPEALS:
        for film, cell in enumerate(films[attribute]):
            for value in cell.split("|"):
                holders[attribute, value].append(film)
    shared = {taste: places for taste, places in holders.items() if 3 <= len(places) <= len(films) // 4}
    members = np.array([np.isin(np.arange(len(films)), places) for places in shared.values()])
    return members, np.array([_APPEALS[attribute] * len(places) ** 0.5 for (attribute, _), places in shared.items()])


def _visit(tastes: np.ndarray, unseen: np.ndarray, rng: np.random.Generator) -> Ints:
    """A few films, which it strikes from `unseen`."""
    left = np.sqrt(tastes @ unseen) + 1e-9
    thread = tastes[rng.choice(len(tastes), p=left / left.sum())]
    watched = np.zeros(rng.integers(2, 5), np.int64)
    for place in range(len(watched)):
        pools = [thread * unseen, tastes.any(axis=0) * unseen] if rng.random() < _LOYALTY else []
        odds = next((pool for pool in pools if pool.any()), unseen)
        watched[place] = rng.choice(len(unseen), p=odds / odds.sum())
        unseen[watched[place]] = 0
    return watched
