"""A grocer's products, and simulated shoppers who restock staples, cook meals, and look at more than they buy."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

SHOPPERS = 200
_START = datetime(2024, 3, 4)
_DAYS = 112
_AISLES = {
    "Bakery": "Baguette, Sourdough loaf, Rye bread, Croissants, Burger buns, Pitta, Tortillas, Scones, Naan, Pretzels",
    "Dairy": "Whole milk, Oat milk, Butter, Eggs, Yoghurt, Parmesan, Mozzarella, Cheddar, Feta, Brie, Clotted cream",
    "Produce": "Bananas, Apples, Tomatoes, Basil, Lettuce, Cucumber, Avocados, Limes, Onions, Ginger, Strawberries",
    "Pantry": "Spaghetti, Passata, Olive oil, Basmati rice, Curry paste, Coconut milk, Black beans, Salsa, Hummus, "
    "Flour, Sugar, Maple syrup, Strawberry jam, Porridge oats, Soy sauce, Noodles, Ketchup, Olives, Sauerkraut",
    "Meat and fish": "Chicken thighs, Minced beef, Bacon, Salmon, Prawns, Bratwurst, Tofu",
    "Drinks": "Ground coffee, Black tea, Green tea, Orange juice, Sparkling water, Red wine, Wheat beer",
    "Household": "Washing-up liquid, Laundry powder, Kitchen roll, Bin bags, Cat food, Cat litter, Coffee filters",
}
# Each staple, and the weeks that it usually lasts.
_STAPLES = {
    "Whole milk": 1, "Oat milk": 1, "Bananas": 1, "Apples": 2, "Sourdough loaf": 1, "Yoghurt": 1, "Eggs": 2,
    "Butter": 3, "Ground coffee": 2, "Coffee filters": 4, "Green tea": 4, "Orange juice": 1, "Sparkling water": 1,
    "Porridge oats": 3, "Washing-up liquid": 4, "Laundry powder": 4, "Kitchen roll": 2, "Bin bags": 4, "Cat food": 1,
    "Cat litter": 3,
}  # fmt: skip
_MEALS = (
    "Spaghetti, Passata, Parmesan, Basil, Minced beef",
    "Basmati rice, Curry paste, Coconut milk, Chicken thighs, Naan",
    "Tortillas, Black beans, Salsa, Avocados, Limes",
    "Burger buns, Minced beef, Cheddar, Lettuce, Ketchup",
    "Pitta, Hummus, Feta, Cucumber, Olives",
    "Flour, Eggs, Sugar, Maple syrup, Bacon",
    "Noodles, Soy sauce, Ginger, Prawns, Tofu",
    "Mozzarella, Tomatoes, Basil, Olive oil",
    "Salmon, Basmati rice, Soy sauce, Onions",
)
_LOCAL_MEALS = {
    "Britain": "Scones, Clotted cream, Strawberry jam, Black tea, Strawberries",
    "France": "Baguette, Brie, Red wine, Croissants",
    "Germany": "Bratwurst, Sauerkraut, Pretzels, Wheat beer, Rye bread",
}
_RETURNED_SHARE = 0.01


@dataclass(frozen=True)
class _Habits:
    staples: list[str]
    meals: list[str]


def products() -> pl.DataFrame:
    """`item`, `title` and `aisle`, and a `price` and a `supplier`, which no reason shows."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "item": _id_of(title),
            "title": title,
            "aisle": aisle,
            "price": round(rng.uniform(0.8, 6), 2),
            "supplier": f"Supplier {rng.choice(list('ABCDE'))}",
        }
        for aisle, titles in _AISLES.items()
        for title in titles.split(", ")
    )


def simulate(shoppers: int = SHOPPERS) -> pl.DataFrame:
    """`user`, `session`, `item`, `event`, `time` and `country`. Each shopper comes about once a week."""
    rng = np.random.default_rng(0)
    titles = products()["title"].to_list()
    rows: list[tuple[Any, ...]] = []
    for shopper in range(1, shoppers + 1):
        country = str(rng.choice(list(_LOCAL_MEALS)))
        habits = _Habits(
            staples=rng.choice(list(_STAPLES), 4, replace=False).tolist(),
            meals=[*rng.choice(_MEALS, 3, replace=False).tolist(), *[_LOCAL_MEALS[country]] * 2],
        )
        # Some join late, so that the log has newcomers too.
        first_day = rng.integers(7) if rng.random() < 0.6 else rng.integers(_DAYS)
        for week, day in enumerate(range(first_day, _DAYS, 7)):
            start = _START + timedelta(days=day, minutes=int(rng.integers(8 * 60, 21 * 60)))
            for title, event, minutes in _visit(habits, week, titles, rng):
                time = start + timedelta(minutes=minutes)
                rows.append((f"shopper-{shopper}", f"visit-{shopper}-{week + 1}", _id_of(title), event, time, country))
    log = pl.DataFrame(rows, ["user", "session", "item", "event", "time", "country"], orient="row")
    return log.sort("time", maintain_order=True)


def _visit(habits: _Habits, week: int, titles: list[str], rng: np.random.Generator) -> Iterator[tuple[str, str, int]]:
    """Each event's product, name and minute. The purchases come together, at the till."""
    due = [title for title in habits.staples if week % _STAPLES[title] == 0]
    meal = str(rng.choice(habits.meals if rng.random() < 0.8 else _MEALS)).split(", ")
    carted = [title for title in dict.fromkeys([*due, *meal]) if rng.random() < 0.9]
    for minute, title in enumerate(rng.choice(titles, 2, replace=False).tolist()):
        yield title, "view", minute
    for minute, title in enumerate(carted, 2):
        yield title, "add_to_cart", minute
    for title in carted:
        if rng.random() < 0.9:
            yield title, "purchase", 20
            if rng.random() < _RETURNED_SHARE:
                yield title, "refund", 120


def _id_of(title: str) -> str:
    return title.lower().replace(" ", "-")
