"""The benchmark: `make bench`, or `python -m benchmarks --help`. See docs/performance.md."""
