import contextlib

import polars as pl
import pytest
import torch

import hoplight
from hoplight.nn import products
from tests import planted
from tests.training.pretend_device import NAME, PretendDevice

NEEDS_A_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
BRIEF = {"epochs": 1}
PAPER = BRIEF | {"preset": "paper"}
CASES = [
    *((name, options) for name in ("ripplenet", "srgnn", "dkn", "multisage") for options in (BRIEF, PAPER)),
    ("srgnn", BRIEF | {"negatives": 16, "edges": "global", "readout": "average"}),
    ("sasrec", BRIEF),
    ("sasrec", BRIEF | {"negatives": 16, "window": 3, "layers": 2, "attributes": False, "time_gaps": False}),
    ("dkn", BRIEF | {"embedding": "transr", "attention": "dot"}),
    ("multisage", BRIEF | {"variant": "mask-diff"}),
    ("glocalk", BRIEF),
    ("glocalk", PAPER | {"fine_tuning_epochs": 1}),
    ("auto", {"members": (planted.quick("srgnn", **BRIEF), "itemknn")}),
]


@pytest.fixture(params=["cpu", NAME, pytest.param("cuda", marks=NEEDS_A_GPU)])
def device(request, monkeypatch):
    """Its name, and a context in which it exists. Each has bfloat16, so that every machine tests that path."""
    if request.param != "cuda":
        monkeypatch.setattr(products, "has_bfloat16", lambda device: device.type == request.param)
    return request.param, PretendDevice if request.param == NAME else contextlib.nullcontext


def test_the_pretend_device_refuses_what_a_gpu_would():
    with PretendDevice():
        there = torch.ones(2, device=NAME)
        assert (there * torch.tensor(2.0)).cpu().numpy().tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="both devices"):
            there + torch.ones(2)
        with pytest.raises(TypeError, match="read as an array"):
            there.numpy()


@pytest.mark.parametrize(("name", "options"), CASES)
@planted.brief_ranker()
def test_a_model_lives_on_a_device_and_loads_on_a_cpu(name, options, device, tmp_path):
    (place, present), tables = device, planted.tables(users=40)
    if (name, place) == ("auto", NAME):
        # The ranker trains on the CPU, and the pretend device takes every gradient for one of its own.
        options = options | {"ranker": "never"}
    early, late = tables["interactions"][:-30], tables["interactions"][-30:]
    settings, questions = planted.quick(name, **options), [{"history": ["i1", "i2"]}, {"user": "u1"}]
    questions += [{"session": ["i3", "i4"]}] * ("next" in settings.tasks)
    questions += [{"item": "i1", "context": "genre=g0"}] * settings.takes_context
    with present():
        data = hoplight.Dataset(**tables | {"interactions": early})
        hoplight.fit(data, settings, device=place, quiet=True).save(tmp_path)
        model = hoplight.update(hoplight.load(tmp_path, place), hoplight.Dataset(late), refit=False, quiet=True)
        model.add_items(tables["items"].head(1).with_columns(item=pl.lit("new")))
        model.predict(late.select("user", "item"))
        model.save(tmp_path)
        there = model.recommend(questions, explain=True)
    planted.assert_same_lists(there, hoplight.load(tmp_path).recommend(questions))
