import functools
import itertools
import shutil
from collections import Counter

import numpy as np
import polars as pl
import pytest
import torch
from scipy.sparse import csr_array

import hoplight
from hoplight.data.ragged import Ragged
from hoplight.models.multisage.contexts import ContextType
from hoplight.models.multisage.network import ContextNetwork, PathAttention, Triples
from hoplight.models.multisage.paths import Paths
from hoplight.models.multisage.visits import Visits
from hoplight.models.multisage.walks import walk
from tests import planted
from tests.recommender.test_folder import FORMAT_1

VARIANTS = ["trans", "concat", "mask", "mask-diff", "mask-atn"]


def test_single_steps_follow_the_closed_form():
    """`P(u, c | v) = 1 / (deg(v) · deg(c))` for each context that both have."""
    contexts = [[0, 1], [0, 1, 2, 3], [0, 2, 3, 4, 5, 6], [5, 6], [7]]
    graph = ContextType.of(Ragged.from_lengths(np.array([*map(len, contexts)]), np.concatenate(contexts)), 8)
    found = walk(graph, 7, 60_000, 1)
    for ego in range(7):
        own, expected = [at for at, members in enumerate(contexts) if ego in members], Counter()
        for context in own:
            expected.update(
                {item: 1 / (len(own) * len(contexts[context])) for item in contexts[context] if item != ego}
            )
        real = found.items[ego] >= 0
        assert dict(zip(found.items[ego][real], found.shares[ego][real], strict=True)) == pytest.approx(
            expected, abs=0.008
        )
        for item, context in zip(found.items[ego][real], found.contexts[ego][real], strict=True):
            assert context == min((at for at in own if item in contexts[at]), key=lambda at: len(contexts[at]))
    assert (found.items[7] == -1).all()


def test_longer_walks_reach_further_and_a_hub_costs_no_more_room():
    chain = ContextType.of(Ragged(np.array([0, 2, 4]), np.array([0, 1, 1, 2])), 3)
    assert walk(chain, 2, 200, 1).items[0].tolist() == [1, -1]
    assert (walk(chain, 2, 200, 2).items[0].tolist(), walk(chain, 2, 200, 2).contexts[0].tolist()) == ([1, 2], [0, 1])
    hub = walk(ContextType.of(Ragged(np.array([0, 200_000]), np.arange(200_000)), 200_000), 3, 5, 1)
    assert (hub.items >= 0).mean() > 0.999


def literal_vector(network, features, ego, neighbourhoods):
    def tower(own, values):
        values = values * 2  # The square root of the width.
        for layer in own.layers:
            values = layer(values).relu()
        return values

    variant, target, total = network.settings.variant, lambda item: tower(network.tower, features[item]), []
    for view, neighbours in zip(network.views, neighbourhoods, strict=True):

        def meet(vector, context, view=view):
            if variant == "concat":
                return view.join(torch.cat([vector, context])).relu()
            return vector + context if variant == "trans" else vector * context

        triples = [(target(ego), tower(view.tower, context), target(item)) for item, context in neighbours]
        if not triples:
            continue
        logits = torch.zeros(1, len(triples)).double()
        if variant == "mask-diff":
            logits = torch.stack([-((meet(v, o) - meet(u, o)).square().sum() + 1e-12).sqrt() for v, o, u in triples])[
                None
            ]
        if variant == "mask-atn":
            heads = zip(view.attend.transpose(0, 1), view.for_targets, view.for_contexts, strict=True)
            logits = torch.stack(
                [
                    torch.stack([a.flatten() @ torch.cat([w @ v, c @ o, w @ u]) for v, o, u in triples])
                    for a, w, c in heads
                ]
            )
            logits = torch.nn.functional.leaky_relu(logits, 0.2)
        total += [
            share * (meet(v, o) + meet(u, o))
            for share, (v, o, u) in zip(logits.softmax(1).mean(0), triples, strict=True)
        ]
    return torch.nn.functional.normalize(sum(total) if total else target(ego), dim=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_values_and_gradients_match_the_equations(variant):
    torch.manual_seed(0)
    network = ContextNetwork(
        hoplight.MultiSage(preset="paper", dim=4, heads=2, variant=variant, contexts=("a", "b")), 1, 1
    ).double()
    for name, weights in network.named_parameters():
        weights.data = torch.randn_like(weights) * 0.4 + 0.5 * ("bias" in name)
    features, contexts, egos = torch.randn(7, 4).double(), torch.randn(3, 4).double(), np.array([4, 0, 6])
    edges = [np.array([[0, 1, 0], [0, 2, 1], [0, 3, 1], [1, 5, 2]]), np.array([[1, 2, 0], [1, 3, 2]])]
    fast = network(features, egos, [Triples(e[:, 0], e[:, 1], e[:, 2], contexts, np.ones(len(e))) for e in edges])
    slow = torch.stack(
        [
            literal_vector(
                network, features, ego, [[(item, contexts[at]) for owner, item, at in e if owner == row] for e in edges]
            )
            for row, ego in enumerate(egos)
        ]
    )
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(
        *(
            torch.autograd.grad(each.sin().sum(), list(network.parameters()), materialize_grads=True)
            for each in (fast, slow)
        )
    )


@pytest.mark.parametrize("holder_count", [0, 7, 12])
def test_paths_within_a_context_match_their_equation(holder_count):
    rng = np.random.default_rng(0)
    groups = [[set(rng.choice(12, size, replace=False)) for size in sizes] for sizes in ([2, 5, 9, 4], [12, 3])]
    types = [
        ContextType.of(Ragged.from_lengths(np.array([*map(len, each)]), np.concatenate([*map(list, each)])), 12)
        for each in groups
    ]
    holders, shares, attention = set(range(holder_count)), {3: 0.25, 8: 0.75}, PathAttention(2)
    attention.attend.data, attention.gains.data = torch.tensor([[[-1], [0.3]], [[0.2], [-0.5]]]), torch.tensor([2, 0.5])
    expected = np.zeros(12)
    for item in holders:
        for contexts, (inner, outer), gain in zip(groups, [(-1, 0.3), (0.2, -0.5)], [2, 0.5], strict=True):
            degrees = Counter(itertools.chain(*contexts))
            flow = sum(
                len(context & holders) ** inner * len(context) ** outer * share / (degrees[v] * degrees[item]) ** 0.5
                for context, (v, share) in itertools.product(contexts, shares.items())
                if {v, item} <= context
            )
            expected[item] += gain * np.log1p(100 * flow)
    paths = Paths.within(np.arange(12) < holder_count, types, np.array([*shares]), np.array([*shares.values()]))
    found = attention(torch.tensor(paths.sizes), torch.tensor(paths.flows_to(np.arange(12))))
    np.testing.assert_allclose(found.detach(), expected, rtol=1e-5)


def test_visits_along_pairs_count_every_path_of_three_steps():
    pairs = np.random.default_rng(0).integers(9, size=(14, 2))
    links = {*map(tuple, pairs), *map(tuple, pairs[:, ::-1])}
    counts = Counter(first for first, _ in links)
    expected = np.zeros((10, 10))
    for path in itertools.product(range(10), repeat=4):
        steps = list(itertools.pairwise(path))
        if links.issuperset(steps):
            expected[path[0], path[-1]] += np.prod([(counts[start] * counts[end]) ** -0.25 for start, end in steps])
    found = Visits.along_pairs(pairs, 10).of(csr_array(np.eye(10)))
    np.testing.assert_allclose(found.toarray(), np.log1p(5 * expected), rtol=1e-5)


def test_validation_takes_the_walks_where_vectors_cannot_tell_groups_apart():
    """In each of 80 groups, 4 tools are paired with 4 parts. Nothing else tells the groups apart."""
    rng = np.random.default_rng(0)
    rows = [(8 * group + tool, 8 * group + part) for group in range(80) for tool in range(4) for part in range(4, 8)]
    given = {
        "interactions": pl.DataFrame({"user": rng.integers(200, size=2000), "item": rng.integers(640, size=2000)}),
        "pairs": pl.DataFrame(rows, schema=["item", "related"], orient="row"),
    }
    chosen, without = (planted.fit("multisage", given, walk_weight=weight) for weight in (None, 0.0))
    assert chosen.validation["recall@10"][0] > 0.9 > 2 * without.validation["recall@10"][0]


def test_updates_lower_the_weight_of_popularity_once_it_misleads(tmp_path):
    """At first people like mostly the first 20 of 60 items, and later the others."""
    rng = np.random.default_rng(0)

    def likes(users, odds):
        rows = [(user, item) for user in users for item in rng.choice(60, 4, replace=False, p=odds / odds.sum())]
        return pl.DataFrame(rows, schema=["user", "item"], orient="row")

    odds = np.where(np.arange(60) < 20, 5.0, 1.0)
    model = planted.fit("multisage", {"interactions": likes(range(300), odds)}, dim=16, epochs=1, walk_weight=0.01)
    model.save(tmp_path / "model")
    later = hoplight.Dataset(likes(range(300, 420), 1 / odds))
    updated = hoplight.update(hoplight.load(tmp_path / "model"), later, force=True, refit=False, quiet=True)
    assert updated.settings.popularity < model.settings.popularity / 2
    assert updated.settings.walk_weight == 0.01


def test_what_sells_now_comes_before_what_sold_most():
    """Each user takes one of 40 staples, and then one of 10 items in fashion. Lately those are 10 others."""
    rng = np.random.default_rng(0)
    rows = [
        (user, item, 1.7e9 + 3600 * user + step)
        for user in range(800)
        for step, item in enumerate([rng.integers(40), rng.integers(10) + (40 if user < 620 else 50)])
    ]
    given = {"interactions": pl.DataFrame(rows, schema=["user", "item", "time"], orient="row")}

    def fashionable_share(**options):
        lists = planted.fit("multisage", given, dim=64, epochs=1, **options).recommend([{"item": n} for n in range(40)])
        return (lists["item"].cast(int) >= 50).mean()

    assert fashionable_share() > 1.5 * fashionable_share(trend=0)


def test_under_a_context_the_network_learns_which_paths_lead_to_answers():
    """Items are paired within their series. They also have a shelf, which looks just like it and means nothing."""
    rng, items = np.random.default_rng(0), np.arange(600)
    columns = {"series": items // 6, "shelf": rng.permutation(600) // 6, "aisle": items // 300}
    pairs = [pair for pair in itertools.combinations(items, 2) if pair[0] // 6 == pair[1] // 6]
    order = rng.permutation(len(pairs))
    known, new, test = np.split(np.array(pairs)[order], [100, 1000])
    table = pl.DataFrame({"item": items} | {name: [f"{name}{n}" for n in each] for name, each in columns.items()})

    def with_pairs(rows):
        likes = pl.DataFrame({"user": len(rows), "item": [0, 1]})
        return {"interactions": likes, "items": table, "pairs": pl.DataFrame(rows, ["item", "related"], orient="row")}

    first = planted.fit("multisage", with_pairs(known), contexts="series,shelf", dim=4, epochs=1)
    model = hoplight.update(first, hoplight.Dataset(**with_pairs(new)), force=True, refit=False, quiet=True)

    def recall(fitted, **options):
        rows = test[test[:, 0] < 300]
        queries = [{"item": item, "context": options.get("context")} for item in rows[:, 0].tolist()]
        lists = fitted.recommend(queries, k=5, where=options.get("where"))
        return sum(int(item) == rows[query, 1] for query, item in lists.select("query", "item").rows()) / len(rows)

    assert recall(model, context="aisle=aisle0") > 0.95
    assert recall(first, context="aisle=aisle0") < 0.8
    assert recall(model, where="aisle=aisle0") < 0.5


@functools.cache
def two_facets():
    """Every item has one of 8 colours and one of 8 shapes. Each user keeps to one colour or to one shape."""
    rng, items = np.random.default_rng(0), np.arange(256)
    table = pl.DataFrame(
        {"item": items, "colour": [f"c{item % 8}" for item in items], "shape": [f"s{item // 8 % 8}" for item in items]}
    )
    likes = [
        (user, item)
        for user in range(320)
        for item in rng.choice(items[(items if user % 2 else items // 8) % 8 == user // 2 % 8], 8, replace=False)
    ]
    return {"interactions": pl.DataFrame(likes, schema=["user", "item"], orient="row"), "items": table}


def facet_precision(model, shift, has_context):
    """The share of listed items that have the facet `shift` places from the query's own, which its context names.

    The items that share both facets are left out, since they would be right under either.
    """
    hits = []
    for name, facet in (("colour=c", lambda item: item % 8), ("shape=s", lambda item: item // 8 % 8)):
        queries = [
            {"item": item, "exclude": range(item % 64, 256, 64)}
            | ({"context": f"{name}{(facet(item) + shift) % 8}"} if has_context else {})
            for item in range(64)
        ]
        lists = model.recommend(queries, k=10).select("query", "item")
        hits.append(np.mean([facet(int(item)) == (facet(query) + shift) % 8 for query, item in lists.rows()]))
    return min(hits) if has_context else max(hits)


@pytest.mark.parametrize("options", [{}, {"context_query": "mask", "context_bonus": 0.0}])
def test_a_context_steers_to_its_facet(options):
    model = planted.fit("multisage", two_facets(), dim=32, epochs=2, **options)
    assert facet_precision(model, 0, has_context=True) >= 0.8
    foreign = facet_precision(model, 3, has_context=True)
    # The network is never trained on a context that the item lacks. It must still beat chance and the plain query.
    assert foreign >= (
        0.8 if model.settings.context_bonus else max(2 / 8, 3 * facet_precision(model, 3, has_context=False))
    )


def test_an_items_contexts_are_listed_with_reasons_that_name_them():
    model = planted.fit("multisage", two_facets())
    lists = model.contexts(9, k=6, explain=True)
    assert set(lists["context"]) == {"colour=c1", "shape=s1"}
    assert all(paths[0]["steps"][0]["node"] == context for context, paths in lists.select("context", "paths").rows())
    assert model.recommend(item=9, context="colour=mauve")["skipped"][0].to_list() == ["colour=mauve"]


def test_the_paper_preset_learns_from_pairs():
    rng = np.random.default_rng(0)
    pairs = pl.DataFrame(
        [
            [planted.item_id(topic, place) for place in rng.choice(16, 2, replace=False)]
            for topic in range(6)
            for _ in range(40)
        ],
        schema=["item", "related"],
        orient="row",
    )
    model = planted.fit(
        "multisage", planted.tables() | {"pairs": pairs}, preset="paper", contexts="user,genre,pairs", dim=32, epochs=3
    )
    lists = model.recommend([{"item": f"i{item}"} for item in range(96)], k=3)
    assert (
        np.mean([planted.topic_of(item) == query // 16 for query, item in lists.select("query", "item").rows()]) > 0.8
    )
    with pytest.raises(hoplight.HoplightError, match="no context type 'genr'"):
        planted.fit("multisage", contexts="genr")


def test_a_folder_of_format_1_answers_under_a_context_as_it_did(tmp_path):
    shutil.unpack_archive(FORMAT_1 / "models.tar.xz", tmp_path, filter="data")
    lists = hoplight.load(tmp_path / "multisage").recommend(item="i40", context="genre=g1", k=4)
    assert lists["item"].to_list() == ["i33", "i44", "i42", "i39"]
    assert lists["score"].to_list() == pytest.approx([1.00314, 1.00290, 1.00202, 1.00175], abs=2e-5)
