"""PUT, GET and write_pandas through the Python connector."""

import gzip
from datetime import datetime

import pandas as pd
from snowflake.connector.pandas_tools import write_pandas


def test_files_go_up_are_loaded_and_come_down(cursor, tmp_path):
    for name, text in {"a.csv": "1\n2\n", "b c.csv": "3\n"}.items():
        (tmp_path / name).write_text(text)
    cursor.execute("CREATE STAGE s")
    cursor.execute("CREATE TABLE t (n INT)")
    uploads = cursor.execute(f"PUT file://{tmp_path}/a*.csv @s/in").fetchall()
    uploads += cursor.execute(f"PUT 'file://{tmp_path}/b c.csv' @s/in").fetchall()
    assert [(row[1], row[6]) for row in uploads] == [
        ("a.csv.gz", "UPLOADED"),
        ("b c.csv.gz", "UPLOADED"),
    ]
    cursor.execute("COPY INTO t FROM @s/in")
    assert cursor.execute("SELECT SUM(n) FROM t").fetchone() == (6,)
    (tmp_path / "out").mkdir()
    assert len(cursor.execute(f"GET @s/in file://{tmp_path}/out").fetchall()) == 2
    assert gzip.decompress(next((tmp_path / "out").rglob("a.csv.gz")).read_bytes()) == b"1\n2\n"


def test_a_staged_file_is_replaced_only_with_overwrite(cursor, tmp_path):
    cursor.execute("CREATE STAGE s")
    seen = []
    for text, option in [("1", ""), ("2", ""), ("3", "OVERWRITE = TRUE")]:
        (tmp_path / "a.csv").write_text(text)
        status = cursor.execute(f"PUT file://{tmp_path}/a.csv @s {option}").fetchone()[6]
        seen.append((status, cursor.execute("SELECT $1 FROM @s").fetchone()[0]))
    assert seen == [("UPLOADED", "1"), ("SKIPPED", "1"), ("UPLOADED", "3")]


def test_write_pandas_creates_appends_and_replaces(connection, cursor):
    times = [datetime(2024, 1, day, 12, 30) for day in (1, 2, 3)]
    frame = pd.DataFrame({"ID": [1, 2, 3], "name": ["a", None, "é"], "X": [0.5, 1, 2], "T": times})
    for options, total in [
        ({"auto_create_table": True}, 3),
        ({"chunk_size": 2}, 6),
        ({"overwrite": True}, 3),
        ({"overwrite": True, "auto_create_table": True}, 3),
    ]:
        succeeded, _, rows, _ = write_pandas(
            connection, frame, "T", use_logical_type=True, **options
        )
        assert (succeeded, rows) == (True, 3)
        assert cursor.execute("SELECT COUNT(*) FROM t").fetchone() == (total,)
    rows = cursor.execute("SELECT * FROM t ORDER BY id").fetchall()
    assert rows == [(1, "a", 0.5, times[0]), (2, None, 1, times[1]), (3, "é", 2, times[2])]
