"""Reads the files in sql/, where a line `-- name: x` starts each query."""

import re
from pathlib import Path


def read(file: str, scale: float) -> dict[str, str]:
    text = (Path(__file__).parent / "sql" / f"{file}.sql").read_text(encoding="utf-8")
    # TPC-H ties this parameter of query 11 to the scale. Otherwise large scales select nothing.
    text = text.replace("{stock_share}", f"{0.0001 / scale:.10f}")
    return dict(re.findall(r"^-- name: (\w+)\n(.*?);$", text, re.MULTILINE | re.DOTALL))
