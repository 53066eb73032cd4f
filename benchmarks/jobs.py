"""Every job, in the order in which they run. A name's first part is the table that shows its figures."""

from benchmarks import reading, updates
from benchmarks.accuracy import CASES, models_of
from benchmarks.results import Job
from hoplight.ensemble.settings import all_models

_RETAIL = Job("retail-fit", "benchmarks.fitted {splits}/online-retail/train {work}/retail")

JOBS = [
    *(
        Job(f"{table}/{name}/{role}", f"benchmarks.accuracy {{splits}} {name} {role}")
        for table, cases in CASES.items()
        for name, case in cases.items()
        for role in models_of(case)
    ),
    _RETAIL,
    Job("faithfulness", "benchmarks.faithfulness {work}/retail --users 200", _RETAIL),
    Job("server", "benchmarks.server {work}/retail -k 10 --turns 3", _RETAIL),
    Job("placements", "benchmarks.placements {work}/retail benchmarks/placements.toml --turns 3", _RETAIL),
    *(Job(f"speed/{name}", f"benchmarks.speed {name} --against {{against}}") for name in ("commands", *all_models())),
    *(Job(f"peers/{peer}", f"benchmarks.peers {peer}") for peer in ("rectools", "recbole")),
    *(Job(f"reading/{log}", f"benchmarks.reading --log {log}") for log in reading.LOGS),
    *(Job(f"updates/{name}", f"benchmarks.updates --model {name}") for name in updates.TASKS),
    Job("soak", "benchmarks.server {work}/retail --soak 1800", _RETAIL),
    Job("scale", "benchmarks.scale"),
]
