"""Generated logs that are too large to make anew for each run."""

import hashlib
import inspect
import os
from pathlib import Path

from benchmarks import logs
from benchmarks.figures import apart

LOGS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hoplight-logs"


def large_log(events):
    """Its folder. Another generator makes another log."""
    log = LOGS / f"{events}-{hashlib.sha256(inspect.getsource(logs).encode()).hexdigest()[:8]}"
    if not log.exists():
        # An interrupted run leaves no folder of that name.
        unfinished = log.with_suffix(".unfinished")
        unfinished.mkdir(parents=True, exist_ok=True)
        apart(logs.generate, unfinished, events)
        unfinished.rename(log)
    return log
