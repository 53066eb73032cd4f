from collections.abc import Callable
from pathlib import Path

import pytest

_FLAGS = "|0|0|0|0|0|1|0|0|1" + "|0" * 10
_ENTITY = '{"Label": "%s", "WikidataId": "%s", "OccurrenceOffsets": [%d], "SurfaceForms": ["%s"]}'
_ENTITIES = ", ".join(_ENTITY % facts for facts in [("Port Elm", "Q1", 1, "Elm"), ("Tides", "Q2", 0, "Spring tide")])
# Invented rows in each publisher's layout.
_DOWNLOADS: dict[str, dict[str, str | bytes]] = {
    "ml-100k": {
        "u.data": "1\t7\t4\t880000060\n2\t7\t1\t880000000\n",
        "u.item": f"7|Café Noir (1994)|01-Jan-1994||page{_FLAGS}\n".encode("latin-1"),
        "u1.base": "1\t7\t4\t880000060\n",
    },
    "ml-1m": {
        "ratings.dat": "1::7::4::880000060\n2::7::1::880000000\n",
        "movies.dat": "6::Kites (1990)::Children's\n7::Café Noir (1994)::Comedy|Drama\n".encode("latin-1"),
        "users.dat": "1::F::1::10::00000\n",
    },
    "ml-10m": {
        "ratings.dat": "1::7::4::880000060\n2::7::1::880000000\n",
        "movies.dat": "6::Kites (1990)::Children\n7::Café Noir (1994)::Comedy|Drama\n",
    },
    "ml-latest": {
        "ratings.csv": "userId,movieId,rating,timestamp\r\n1,7,4.0,880000060\r\n2,7,1.0,880000000\r\n",
        "movies.csv": 'movieId,title,genres\r\n6,"A, B",(no genres listed)\r\n7,Café Noir (1994),Comedy|Drama\r\n',
        "links.csv": "movieId,imdbId,tmdbId\r\n7,0000001,2\r\n",
    },
    "mind": {
        "behaviors.tsv": "1\tU1\t11/12/2019 6:11:30 PM\tN1 N2\tN3-1 N4-0\n2\tU2\t11/11/2019 9:05:58 AM\t\tN3-0\n"
        "3\tU1\t11/12/2019 7:00:00 PM\tN1 N2\tN5-1\n",
        "news.tsv": f'N1\tnews\tlocal\t"Elm floods\tA wet day.\tpage\t[{_ENTITIES}]\t[]\n'
        'N2\tsport\tgolf\tA hole in one"\t\tpage\t[]\t[]\n',
    },
    "recbole": {
        "shop.inter": "user_id:token\titem_id:token\tlabel:float\n1\t7\t1.0\n",
        "shop.test.inter": "user_id:token\titem_id:token\n2\t7\n",
        "shop.item": "item_id:token\tmovie_title:token_seq\tclass:token_seq\tlook:float_seq\n"
        "7\tCafé Noir\tComedy Drama\t0.5 1\n",
        "shop.kg": "head_id:token\trelation_id:token\ttail_id:token\nm.1\tby\tm.2\n",
        "shop.link": "item_id:token\tentity_id:token\n7\tm.1\n",
    },
    "kgcn": {
        "user_artists.dat": "userID\tartistID\tweight\r\n2\t51\t300\r\n",
        "kg.txt": "0\tmusic.origin\t9\r\n",
        "item_index2entity_id.txt": "51\t0\r\n",
    },
    "ripplenet": {
        "BX-Book-Ratings.csv": '"User-ID";"ISBN";"Book-Rating"\n"1";"00X";"0"\n"2";"\\"0é\\"";"8"\n'.encode("latin-1"),
        "kg_part1_rehashed.txt": "0\tauthor\t9\n",
        "kg_part2_rehashed.txt": "9\tborn\t8\n",
        "item_index2entity_id_rehashed.txt": "00X\t0\n",
    },
    "dkn": {"raw_train.txt": "0\tmayor opens port elm bridge\t1\t5:Port of Elm;6:N.A.\r\n1\train\t0\t7:Rain\r\n"},
    "diginetica": {
        "train-item-views.csv": "sessionId;userId;itemId;timeframe;eventdate\n"
        "1;NA;20;90000;2016-05-09\n1;NA;10;500;2016-05-10\n2;4;30;0;2016-05-01\n"
    },
    "yoochoose": {"yoochoose-clicks.dat": "1,2014-04-07T10:51:09.277Z,21,0\n1,2014-04-07T10:54:09.868Z,22,S\n"},
    "rdf": {
        "interactions.csv": "user,item\nann,urn:x/Up\n",
        "graph.ttl": "@prefix : <urn:x/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n"
        f':Up rdfs:label "Oben"@de, "Up!"@en ; :directed_by :Pia_Lund ; :year 2009 ; :plot "{"la " * 40}" ; :cast [] .',
    },
}


@pytest.fixture
def save(tmp_path: Path) -> Callable[..., Path]:
    def save(content: str | bytes, name: str = "table.csv") -> Path:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def download(save: Callable[..., Path], tmp_path: Path) -> Callable[[str], Path]:
    def download(name: str) -> Path:
        for file, content in _DOWNLOADS[name].items():
            save(content, file)
        return tmp_path

    return download


@pytest.fixture(params=_DOWNLOADS)
def any_download(request: pytest.FixtureRequest, download: Callable[[str], Path]) -> Path:
    return download(request.param)
