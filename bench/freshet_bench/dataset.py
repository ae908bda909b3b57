"""Generates TPC-H data, once for each scale."""

import subprocess
import sysconfig
import tempfile
from pathlib import Path

ORDER_TABLES = ("nation", "customer", "orders", "lineitem")
ALL_TABLES = (*ORDER_TABLES, "region", "supplier", "part", "partsupp")


def parquet_folder(scale: float) -> Path:
    """A folder with one file `<table>.parquet` for each table."""
    cached = Path(tempfile.gettempdir(), f"freshet-bench-tpch-{scale:g}")
    if all((cached / f"{table}.parquet").exists() for table in ALL_TABLES):
        return cached
    cached.mkdir(exist_ok=True)
    program = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
    # Files move in only when they are whole, so an interrupted run cannot spoil the cache.
    with tempfile.TemporaryDirectory(dir=cached) as partial:
        subprocess.run([program, "parquet", "--quiet", "-s", str(scale), "-o", partial], check=True)
        for file in Path(partial).iterdir():
            file.replace(cached / file.name)
    return cached
