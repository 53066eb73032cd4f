PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0

.PHONY: demo test lint bench

demo: .venv/ready
	$(BIN)/hoplight demo

# A third process uses the time in which tests wait for servers. Sorted by size, the slowest files would come last.
test: .venv/ready
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder

bench: .venv/ready
	$(BIN)/python -m benchmarks $(BENCH)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The package accepts a range of PyTorch versions; development uses one. PyPI's build for Linux brings several GB of
# CUDA libraries, so it comes from pip's own `find-links`, or else uv fetches the CPU build.
.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --no-index $(TORCH) 2>/dev/null \
	    || ($(BIN)/pip install --quiet uv && $(BIN)/uv pip install --quiet --python .venv --torch-backend cpu $(TORCH))
	$(BIN)/pip install --quiet $(TORCH) --editable ".[dev]"
	touch $@
