"""Graphs as N-Triples or Turtle. Labels become the entities' names."""

import re
from collections import Counter
from urllib.parse import unquote

import polars as pl

from hoplight.errors import missing_extra
from hoplight.tables.raw import RawTable

# Vocabulary terms, not addresses to fetch: rdfs:label, skos:prefLabel, schema:name, foaf:name and Freebase's name.
_LABEL = re.compile(r"(rdf-schema#label|skos/core#prefLabel|schema\.org/name|foaf/0\.1/name|type\.object\.name)$")
_BASE = "file:///graph"  # For relative IRIs, such as <#Up>.
_LONGEST_VALUE = 100


def read_n_triples(raw: RawTable, text: bytes) -> None:
    _read(raw, text, "nt")


def read_turtle(raw: RawTable, text: bytes) -> None:
    _read(raw, text, "ttl")


def _read(raw: RawTable, text: bytes, extension: str) -> None:
    statements = _statements(raw, text, extension)
    is_literal = pl.col("language").is_not_null()
    is_label = is_literal & pl.col("relation").str.contains(_LABEL.pattern)
    # `mul` is Wikidata's mark for a name that is the same in all languages.
    english_first = ~pl.col("language").str.contains("^en(-|$)"), ~pl.col("language").is_in(["", "mul"])
    labels = statements.filter(is_label).sort(english_first, maintain_order=True)
    names: dict[str, str] = dict(labels.unique("head", keep="first").select("head", "tail").iter_rows())
    raw.count(len(names), "Took {} as names.", "label")
    raw.count(labels.height - len(names), "Left out {} of entities that have a name already.", "further label")

    raw.fill(statements.with_row_index("number", 1).filter(~is_label), 1)
    raw.positions = raw.frame["number"]
    raw.position_unit = "triple"
    is_prose = raw.frame.select(is_literal & (pl.col("tail").str.len_chars() > _LONGEST_VALUE)).to_series()
    raw.drop(is_prose, f"Dropped {{}} whose value is a text of over {_LONGEST_VALUE} characters.")

    # The quotes keep the year 1995 apart from the item 1995.
    tail = pl.when(is_literal).then('"' + pl.col("tail") + '"').otherwise("tail")
    relations = _relation_names(raw.frame["relation"].unique().to_list(), names)
    raw.frame = raw.frame.select("head", pl.col("relation").replace(relations), tail=tail)
    entities = pl.concat([raw.frame["head"], raw.frame["tail"], labels["head"]]).unique(maintain_order=True)
    named = pl.Series([names.get(entity) or _short_name(entity) for entity in entities], dtype=pl.String)
    raw.add("entities", pl.DataFrame({"entity": entities, "name": named}), pl.int_range(1, len(named) + 1, eager=True))


def _statements(raw: RawTable, text: bytes, extension: str) -> pl.DataFrame:
    """`language` is null for a node, and empty for a literal with no language."""
    try:
        import pyoxigraph as ox
    except ImportError:
        raise missing_extra(f"Reading {raw.source} as RDF", "rdf") from None
    blanks: dict[str, int] = {}

    def name(term: object) -> str:
        if isinstance(term, ox.BlankNode):  # The parser draws their ids at random.
            return f"_:{blanks.setdefault(term.value, len(blanks))}"
        return term.value if isinstance(term, ox.NamedNode | ox.Literal) else str(term)

    rows = []
    try:
        # Lenient, because public dumps hold IRIs that are not strictly valid.
        for quad in ox.parse(text, ox.RdfFormat.from_extension(extension), base_iri=_BASE, lenient=True):
            tail = quad.object
            language = (tail.language or "").lower() if isinstance(tail, ox.Literal) else None
            rows.append((name(quad.subject), quad.predicate.value, name(tail), language))
    except SyntaxError as error:
        raise raw.error(f"{error.msg}. Correct it, or check that the file's extension fits.") from None
    return pl.DataFrame(rows, schema=dict.fromkeys(("head", "relation", "tail", "language"), pl.String), orient="row")


def _short_name(entity: str) -> str:
    if entity.startswith('"'):
        return entity[1:-1].strip() or entity
    return unquote(re.split("[/#]", entity.rstrip("/#"))[-1]).replace("_", " ").strip() or entity


def _relation_names(relations: list[str], labels: dict[str, str]) -> dict[str, str]:
    """Reasons show relations, so each goes by its label or its last part, unless two would then be one."""
    # Wikidata states a fact with /prop/direct/P57, and labels /entity/P57.
    short = {
        one: labels.get(one) or labels.get(one.replace("/prop/direct/", "/entity/")) or _short_name(one)
        for one in relations
    }
    uses = Counter(short.values())
    return {relation: name if uses[name] == 1 else relation for relation, name in short.items()}
