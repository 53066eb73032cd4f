"""Every job, in the order in which they run."""

from benchmarks.results import Job
from benchmarks.splits import SPLITS, questions_for
from hoplight.models.registry import BUILT_IN

VERSION_0_1 = "e44b881"
UPDATED = ("srgnn", "sasrec", "ripplenet", "dkn", "multisage", "glocalk", "auto", "auto-next", "auto-basket")
SCALES = {"20M": 20_000_000, "100M": 100_000_000}


def fit(name, label):
    split = SPLITS[name]
    command = f"hoplight fit {{splits}}/{name}/train {split.fits[label]} --seed 0 --out {{out}}/model"
    return Job(f"fit/{name}/{label}", command, is_optional=label in split.optional)


def fit_and_test(name, label):
    split = SPLITS[name]
    fitted = fit(name, label)
    questions = " ".join(questions_for(name, label))
    command = f"benchmarks.accuracy {{0}}/model {{splits}}/{name}/test.parquet {split.task} {split.k} {questions}"
    return fitted, Job(f"test/{name}/{label}", command, (fitted,), is_optional=fitted.is_optional)


def rectools(name):
    split = SPLITS[name]
    module = "benchmarks.peers.rectools_accuracy"
    command = f"benchmarks.peers rectools {module} {{splits}}/{name} {split.k} {split.peer_leaves_out}"
    return Job(f"rectools/{name}", command, runs_package=False)


def beside_peer(model, name):
    return Job(f"peers/{model}", f"benchmarks.peers.speed {model} {{splits}}/{name} {{0}}", (fit(name, model),))


_RETAIL = fit("online-retail", "auto")
_RETAIL_0_1 = Job(
    "version-0.1",
    f"benchmarks.released {VERSION_0_1} {{splits}}/online-retail/train {{out}}",
    runs_package=False,
)
_SERVER = "benchmarks.server {0}/model -k 10"

JOBS = [
    *(job for name, split in SPLITS.items() for label in split.fits for job in fit_and_test(name, label)),
    *(rectools(name) for name, split in SPLITS.items() if split.peer_leaves_out),
    beside_peer("srgnn", "diginetica"),
    Job("peers/srgnn-cores", "benchmarks.peers.speed srgnn-on-every-core {splits}/diginetica"),
    beside_peer("ripplenet", "ml-100k-feed"),
    beside_peer("sasrec", "amazon-beauty"),
    Job("peers/baselines", "benchmarks.peers.speed baselines"),
    Job("reasons", "benchmarks.faithfulness {0}/model --users 200", (_RETAIL,)),
    _RETAIL_0_1,
    Job("server/one", f"{_SERVER} --turns 3 --beside {{1}}/src {{1}}/model", (_RETAIL, _RETAIL_0_1), serves=True),
    Job("server/two", f"{_SERVER} --turns 3 --workers 2", (_RETAIL,), serves=True),
    Job("placements", "benchmarks.placements {0}/model benchmarks/placements.toml --turns 3", (_RETAIL,), serves=True),
    Job("soak", f"{_SERVER} --soak 1800 --rate 10 --update-every 360 --workers 2", (_RETAIL,), serves=True),
    *(Job(f"speed/{name}", f"benchmarks.speed {name}", serves=True) for name in ("auto", *BUILT_IN)),
    Job("commands", "benchmarks.speed commands"),
    Job("reading", "benchmarks.reading"),
    Job("items", "benchmarks.items", serves=True),
    *(Job(f"updates/{name}", f"benchmarks.updates --case {name}") for name in UPDATED),
    *(Job(f"scale/{name}", f"benchmarks.scale --events {events}") for name, events in SCALES.items()),
    Job("scale/20M/version-0.1", "benchmarks.released_epoch {0}/src --limit 300", (_RETAIL_0_1,), runs_package=False),
]
