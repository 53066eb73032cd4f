"""Every job, in the order in which they run. A name's first part is the table that shows its figures."""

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
    Job("faithfulness", "benchmarks.faithfulness {work}/retail/model --users 200", _RETAIL),
    Job("server", "benchmarks.server {work}/retail/model {work}/retail/queries.parquet -k 10 --seconds 5", _RETAIL),
    *(Job(f"speed/{name}", f"benchmarks.speed {name} --against {{against}}") for name in ("commands", *all_models())),
    *(Job(f"peers/{peer}", f"benchmarks.peers {peer}") for peer in ("rectools", "recbole")),
    Job("scale", "benchmarks.scale"),
]
