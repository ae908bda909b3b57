"""Queries through the Python connector. It runs under both major versions."""

import json
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
from snowflake.connector import DictCursor
from snowflake.connector.errors import Error, ProgrammingError

INDIA = timezone(timedelta(hours=5, minutes=30))
VALUES = {
    "-7": -7,
    "12.30::NUMBER(9,2)": Decimal("12.30"),
    "99999999999999999999999999999999999999": 10**38 - 1,
    "1.5e300::FLOAT": 1.5e300,
    "'-inf'::FLOAT": -math.inf,
    "'naïve \"x\"'": 'naïve "x"',
    "TRUE": True,
    "FALSE": False,
    "'00ff'::BINARY": b"\0\xff",
    "'1969-12-31'::DATE": date(1969, 12, 31),
    "'01:00:00.5'::TIME": time(1, 0, 0, 500000),
    "'1969-12-31 23:59:58.75'::TIMESTAMP_NTZ": datetime(1969, 12, 31, 23, 59, 58, 750000),
    "'9999-12-31 23:59:59.999999'::TIMESTAMP_NTZ": datetime.max,
    "'2024-02-29 12:00:00.000001 +0000'::TIMESTAMP_LTZ": datetime(2024, 2, 29, 12, 0, 0, 1, UTC),
    "'1950-06-01 08:00:00.25 +0530'::TIMESTAMP_TZ": datetime(1950, 6, 1, 8, 0, 0, 250000, INDIA),
    "NULL": None,
}
NUMBERS = "SELECT ROW_NUMBER() OVER (ORDER BY 1) AS n FROM TABLE(GENERATOR(ROWCOUNT => 150000))"
FORMATS = pytest.mark.parametrize("form", ["ARROW", "JSON"])


@FORMATS
def test_every_type_arrives_with_its_nulls(cursor, form):
    cursor.execute(f"ALTER SESSION SET PYTHON_CONNECTOR_QUERY_RESULT_FORMAT = '{form}'")
    cells = ", ".join(f"IFF(column1 = 1, {sql}, NULL)" for sql in [*VALUES, "{'a': [1, 'b']}"])
    full, empty = cursor.execute(f"SELECT {cells} FROM VALUES (1), (2) ORDER BY column1").fetchall()
    assert list(full[:-1]) == list(VALUES.values())
    assert full[-3].utcoffset() == INDIA.utcoffset(None)
    assert json.loads(full[-1]) == {"a": [1, "b"]}
    assert set(empty) == {None}


@FORMATS
def test_a_large_result_comes_whole_and_in_order(cursor, form):
    cursor.execute(f"ALTER SESSION SET PYTHON_CONNECTOR_QUERY_RESULT_FORMAT = '{form}'")
    cursor.execute(f"SELECT n, LPAD(n, 80, '.') FROM ({NUMBERS}) ORDER BY n")
    assert len(cursor.get_result_batches()) > 2
    assert cursor.fetchall() == [(n, f"{n:.>80}") for n in range(1, 150001)]


def test_pandas_gets_native_types_in_all_chunks(cursor):
    columns = "n::NUMBER(38,0) AS n, LPAD(n, 80, '.') AS s, DATEADD(second, n, '2024-01-01') AS t"
    frame = cursor.execute(f"SELECT {columns} FROM ({NUMBERS})").fetch_pandas_all()
    assert (frame.N.dtype, frame.N.sum()) == ("int64", 150000 * 150001 // 2)
    assert frame["T"].min() == datetime(2024, 1, 1, 0, 0, 1)
    assert list(cursor.execute("SELECT 1 AS a WHERE FALSE").fetch_pandas_all().columns) == ["A"]


def test_dml_counts_and_descriptions(connection, cursor):
    cursor.execute("CREATE TABLE t (id INT, price NUMBER(9,2), note VARCHAR(5))")
    assert cursor.execute("INSERT INTO t (id) VALUES (1), (2), (3)").rowcount == 3
    assert cursor.execute("UPDATE t SET note = %s WHERE id > %s", ("it's", 1)).rowcount == 2
    assert cursor.execute("DELETE FROM t WHERE id = 3").rowcount == 1
    cursor.describe("DELETE FROM t")
    described = [(it.name, it.type_code, it.scale) for it in cursor.describe("SELECT * FROM t")]
    assert described == [("ID", 0, 0), ("PRICE", 0, 2), ("NOTE", 2, None)]
    rows = connection.cursor(DictCursor).execute("SELECT id, note FROM t ORDER BY id").fetchall()
    assert rows == [{"ID": 1, "NOTE": None}, {"ID": 2, "NOTE": "it's"}]


def test_bound_values_and_array_binds(server, database):
    row = (1, "it's ?", Decimal("-1.25"), 0.5, True, b"\1", date(1960, 1, 2), time(3, 4, 5, 6))
    row += (datetime(2024, 1, 2, 3, 4, 5, 678901),)
    with server.connect(database=database, schema="public", paramstyle="qmark") as connection:
        cursor = connection.cursor()
        types = "a INT, b TEXT, c NUMBER(9,2), d FLOAT, e BOOLEAN, f BINARY, g DATE, h TIME"
        cursor.execute(f"CREATE TABLE t ({types}, i TIMESTAMP)")
        rows = [row, *[(n, *[None] * 5, *row[6:]) for n in range(2, 1001)]]
        cursor.executemany(f"INSERT INTO t VALUES ({', '.join('?' * 9)})", rows)
        assert cursor.rowcount == 1000
        assert cursor.execute("SELECT * FROM IDENTIFIER(?) ORDER BY a", ["t"]).fetchall() == rows
        cursor.executemany("UPDATE t SET b = ? WHERE a = ?", [("x", 2), ("y", 3)])
        query = "SELECT b FROM t WHERE a IN (?, ?) ORDER BY a"
        assert cursor.execute(query, [2, 3]).fetchall() == [("x",), ("y",)]


def test_errors_have_their_codes(cursor):
    with pytest.raises(ProgrammingError, match="does not exist or not authorized") as raised:
        cursor.execute("SELECT * FROM nowhere")
    assert (raised.value.errno, raised.value.sqlstate) == (2003, "42S02")
    assert cursor.execute("SELECT 1").fetchone() == (1,)


def test_transactions_end_as_the_client_says(server, database, cursor):
    cursor.execute("CREATE TABLE t (n INT)")
    writer = server.connect(database=database, schema="public", autocommit=False)
    for n, end in enumerate([writer.rollback, writer.commit, writer.close]):
        writer.cursor().execute(f"INSERT INTO t VALUES ({n})")
        assert (n,) not in cursor.execute("SELECT n FROM t").fetchall()
        end()
    assert cursor.execute("SELECT n FROM t").fetchall() == [(1,)]


def test_several_statements_in_one_request(cursor):
    script = "CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2); SELECT SUM(n) FROM t;"
    with pytest.raises(Error, match="Actual statement count 3"):
        cursor.execute(script)
    cursor.execute(script, num_statements=3)
    assert [cursor.nextset().fetchall() for _ in range(2)] == [[(2,)], [(3,)]]
    assert cursor.nextset() is None
    with pytest.raises(Error, match="PUT or GET among several"):
        cursor.execute("DELETE FROM t; GET @~ file:///nowhere", num_statements=2)
    assert cursor.execute("SELECT COUNT(*) FROM t").fetchall() == [(2,)]


def test_an_asynchronous_result_can_be_fetched_elsewhere(server, cursor):
    cursor.execute_async("SELECT 42")
    with server.connect() as other:
        reader = other.cursor()
        reader.get_results_from_sfqid(cursor.sfqid)
        assert reader.fetchall() == [(42,)]


def test_cancellation_and_timeouts(connection, cursor):
    cursor.execute_async("SELECT SYSTEM$WAIT(600)")
    waiting = cursor.sfqid
    assert connection.is_still_running(connection.get_query_status(waiting))
    assert cursor.abort_query(waiting)
    with pytest.raises(Error) as raised:
        cursor.execute("SELECT SYSTEM$WAIT(600)", timeout=1)
    assert raised.value.errno == 604
    assert connection.get_query_status(waiting).name == "ABORTED"
