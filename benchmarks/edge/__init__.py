"""Placement on CPU-limited nodes with shaped links. docs/benchmarks.md has the method."""
