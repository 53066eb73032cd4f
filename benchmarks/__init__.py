"""The measurements behind docs/benchmarks.md, and the ablations on the models' pages."""
