"""Ferrule's benchmarks. `python -m bench` runs them, and docs/performance.md holds the results."""
