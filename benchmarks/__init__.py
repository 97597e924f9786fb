"""Speed, memory and quality measurements. docs/benchmarks.md has the commands and the figures."""
