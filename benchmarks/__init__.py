"""Speed, memory and ablations. docs/benchmarks.md has the commands and what they gave."""
