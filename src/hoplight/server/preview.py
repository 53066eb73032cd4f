"""How an item that does not exist yet would do."""

import math
import uuid
from dataclasses import replace
from typing import Any

from typing_extensions import TypedDict

from hoplight.features.item_content import ItemContent
from hoplight.query import PredictionKind
from hoplight.recommender.result import Answer, Recommended
from hoplight.server.answers import ListRequest, answer_alike, predict
from hoplight.server.catalogue_search import UnknownValue, with_known_spellings
from hoplight.server.inputs import Pair, Preview
from hoplight.server.live import as_newest, with_change
from hoplight.server.problems import blaming
from hoplight.server.reading import LiveEvents

_RELATED = 5


class Verdict(TypedDict):
    """How a draft would do.

    `rank` is its place in a feed `of` so many items, and null if the feed leaves it out. `prediction` is of the `kind`
    that `/v1/predict` gives by default. If `limitation` is not null, it says why both say nothing about this draft.
    """

    kind: PredictionKind
    prediction: float
    rank: int | None
    of: int
    answer: Answer
    related: list[Recommended]
    unknown: list[UnknownValue]
    limitation: str | None


def preview(live: LiveEvents, request: Preview) -> Verdict:
    """Adds the draft to a copy of the model, which is then thrown away. A blank item beside it serves as a control."""
    item, blank = (f"draft-{uuid.uuid4().hex}" for _ in range(2))
    draft, unknown = with_known_spellings(live.model.data.catalogue, request.draft.model_dump(exclude_none=True))
    with blaming("draft"):
        change = as_newest({"tables": {"items": [{**draft, "item": item}, {"item": blank}]}}, live.model)
        trial = replace(live, model=with_change(live.model, change))
    asker: dict[str, Any] = {"history": []}
    asker |= {name: value for name, value in request if value is not None and name != "draft"}

    def ask(**fields: Any) -> Answer:
        return answer_alike([ListRequest(fields, trial)])[0]

    feed = [entry["item"] for entry in ask(**asker, k=len(trial.model.data.catalogue))["items"]]
    feed = [listed for listed in feed if listed != blank]
    predicted = predict(trial, [Pair.model_validate({**asker, "item": item})])
    answer = ask(**asker, candidates=[item], explain=True)
    # An item with no path is there for being popular, and has nothing to do with the draft.
    related = [entry for entry in ask(item=item, k=_RELATED, explain=True)["items"] if entry["paths"]]
    return {
        "kind": predicted["kind"],
        "prediction": predicted["predictions"][0]["prediction"],
        "rank": feed.index(item) + 1 if item in feed else None,
        "of": len(feed),
        "answer": answer,
        "related": related,
        "unknown": unknown,
        "limitation": _limitation(trial, item, answer, ask(**asker, candidates=[blank]), bool(related)),
    }


def _limitation(trial: LiveEvents, item: str, answer: Answer, of_blank: Answer, has_neighbours: bool) -> str | None:
    name = trial.model.settings.name
    if (answer["source"] or "").startswith("fallback"):
        return f"{name} knows nothing about this visitor, so the fallback answers. Add a like, or pick a user."
    scores = [entry["score"] for entry in (*answer["items"], *of_blank["items"])]
    if len(scores) < 2 or not math.isclose(*scores, rel_tol=1e-6):
        return None
    catalogue = trial.model.data.catalogue
    if not ItemContent.of(catalogue).has_any[catalogue.items.look_up([item])[0]]:
        return "No two other items share a word or a fact with this one, so there is nothing to rank it by."
    if has_neighbours:
        return "Nothing in their history is like this item, so it scores no better than a blank one."
    return (
        f"This {name} model cannot rank a new item: it gives any the same score, whatever its title and facts. "
        "Fit one that reads them, such as content."
    )
