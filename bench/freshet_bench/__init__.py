"""Benchmarks of Freshet beside DuckDB."""
