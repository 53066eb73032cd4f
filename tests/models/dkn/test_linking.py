import polars as pl
import pytest

import hoplight
from hoplight.features.tokens import tokenize
from hoplight.models.dkn.linking import Linker

NAMES = {
    "ny": "New_York",
    "nyt": "New York Times",
    "art": "Art (band)",
    "ms": "Müller-Straße",
    "se": "서울",
    "to": "東京",
    "be": "北京大学",
    "ap": "Apple",
}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Größe: ÜBER 3½ m", ["grösse", "über", "31⁄2", "m"]),
        ("서울에서 AI", ["서", "울", "에", "서", "ai"]),
        ("東京タワーへ", ["東", "京", "タ", "ワ", "ー", "へ"]),
        ("😀 ＧＤＰ增长", ["gdp", "增", "长"]),
        ("", []),
    ],
)
def test_tokens_keep_their_offsets(text, words):
    tokens = tokenize(pl.Series(["before", text]))
    assert tokens.vocabulary.decode(tokens.words[1]).to_list() == words
    pieces = [text[start:end] for start, end in zip(tokens.starts[1:], tokens.ends[1:], strict=True)]
    assert [tokenize(pl.Series([piece])).vocabulary.ids[0] for piece in pieces] == words


def linked(titles, **tables):
    graph = pl.DataFrame({"head": list(NAMES), "relation": "is", "tail": "thing"})
    items, entities = (
        pl.DataFrame({"item": range(len(titles)), "title": titles}),
        pl.DataFrame({"entity": NAMES.keys(), "name": NAMES.values()}),
    )
    catalogue = hoplight.Dataset(
        pl.DataFrame({"user": [1], "item": [0]}), items=items, graph=graph, entities=entities, **tables
    ).catalogue
    tokens = tokenize(catalogue.texts)
    nodes = [
        None if node < 0 else catalogue.graph.nodes["id"][int(node)]
        for node in Linker(catalogue, tokens).link(catalogue, tokens)
    ]
    return [nodes[start:end] for start, end in zip(tokens.words.offsets, tokens.words.offsets[1:], strict=False)]


def test_the_longest_name_wins_and_only_whole_words_match():
    assert linked(["New York Times leaves New York", "Smart party for ART", "An apple a day"]) == [
        ["nyt", "nyt", "nyt", None, "ny", "ny"],
        [None, None, None, "art"],
        [None] * 4,
    ]


def test_names_are_found_in_other_scripts():
    assert linked(["MÜLLER STRASSE gesperrt", "서울에서", "東京へ", "在北京大学"]) == [
        ["ms", "ms", None],
        ["se", "se", None, None],
        ["to", "to", None],
        [None, "be", "be", "be", "be"],
    ]


def test_given_mentions_overrule_names():
    mentions = pl.DataFrame({"item": [0], "entity": ["ny"], "start": [6], "end": [15]})
    assert linked(["😀 The Big Apple wins"], mentions=mentions) == [[None, "ny", "ny", None]]
