import os

# The tests' tensors and tables are tiny, so a second thread only waits, and on a busy machine it waits for long.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("POLARS_MAX_THREADS", "1")
# The tests start many processes, and each would otherwise compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
