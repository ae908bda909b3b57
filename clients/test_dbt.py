"""dbt on the project in examples/dbt, and on each change to a dynamic table that it knows."""

import json
import shutil
from pathlib import Path

import pytest
from dbt.cli.main import dbtRunner
from snowflake.connector import DictCursor

from conftest import PASSWORD


@pytest.fixture
def project(server, database, tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parents[1] / "examples" / "dbt", tmp_path / "shop")
    monkeypatch.chdir(folder)
    for name, value in {"PORT": server.port, "PASSWORD": PASSWORD, "DATABASE": database}.items():
        monkeypatch.setenv(f"FRESHET_{name}", str(value))
    return folder


def dbt(*arguments):
    ran = dbtRunner().invoke([*arguments, "--quiet"])
    assert ran.success, ran.exception


def test_the_sample_project_builds_twice_and_is_documented(project, cursor):
    dbt("build")
    revenue = "SELECT country, revenue::FLOAT FROM shop.revenue ORDER BY 1"
    assert cursor.execute(revenue).fetchall() == [("IE", 100), ("PT", 30.5)]

    customers, orders = project / "seeds" / "customers.csv", project / "seeds" / "orders.csv"
    customers.write_text(customers.read_text().replace("PT", "ES"))
    orders.write_text(orders.read_text() + "5,3,1,true,2026-01-05 08:00:00\n")
    dbt("build")
    cursor.execute("ALTER DYNAMIC TABLE shop.revenue REFRESH")
    assert cursor.execute(revenue).fetchall() == [("ES", 30.5), ("IE", 101)]
    assert cursor.execute("SELECT COUNT(*) FROM shop.ledger").fetchone() == (4,)
    history = "SELECT country, dbt_valid_to IS NULL FROM shop.customer_history WHERE id = 1"
    assert sorted(cursor.execute(history)) == [("ES", True), ("PT", False)]

    dbt("docs", "generate")
    node = json.loads(Path("target/catalog.json").read_text())["nodes"]["model.shop.revenue"]
    assert node["metadata"]["type"] == "DYNAMIC TABLE"
    assert node["metadata"]["comment"].startswith("Paid orders")
    assert node["columns"]["COUNTRY"]["comment"] == "As in ISO 3166."


def test_each_change_to_a_dynamic_table(project, connection, database):
    cursor = connection.cursor(DictCursor)
    cursor.execute("CREATE WAREHOUSE IF NOT EXISTS second")
    cursor.execute("CREATE TABLE source AS SELECT 1 AS n")
    config = {"materialized": "dynamic_table", "snowflake_warehouse": "compute_wh"}

    def run(*flags, column="n", **changes):
        """Gives what SHOW says afterwards."""
        config.update(changes)
        stated = ", ".join(f"{key}={value!r}" for key, value in config.items() if value is not None)
        model = f"{{{{ config({stated}) }}}} select {column} as n from {database}.public.source"
        (project / "models" / "d.sql").write_text(model)
        dbt("run", "--select", "d", *flags)
        return cursor.execute("SHOW DYNAMIC TABLES LIKE 'd' IN SCHEMA shop").fetchone()

    def rows():
        return [row["N"] for row in cursor.execute("SELECT n FROM shop.d ORDER BY n")]

    def is_same(before, after):
        return before["created_on"] == after["created_on"]

    first = run(target_lag="1 minute")
    assert (first["target_lag"], rows()) == ("1 minute", [1])
    assert is_same(first, run())
    assert run(target_lag="5 minutes")["target_lag"] == "5 minutes"
    assert is_same(first, run(column="n * 10"))
    assert not is_same(first, run("--full-refresh", column="n * 10"))
    assert rows() == [10]
    assert run(refresh_mode="FULL")["refresh_mode"] == "FULL"
    transient = run(transient=True, refresh_mode="INCREMENTAL")
    assert cursor.execute("SHOW TABLES LIKE 'd' IN SCHEMA shop").fetchone()["kind"] == "TRANSIENT"

    extras = {"immutable_where": "n < 0", "cluster_by": ["n"]}
    extras["snowflake_initialization_warehouse"] = "second"
    shown = ("immutable_where", "cluster_by", "initialization_warehouse")
    added = run(**extras)
    assert [added[key] for key in shown] == ["IMMUTABLE WHERE (n < 0)", "LINEAR(n)", "SECOND"]
    removed = run(**dict.fromkeys(extras))
    assert not any(removed[key] for key in shown)
    assert is_same(transient, removed)

    cursor.execute("INSERT INTO source VALUES (2)")
    manual = run(target_lag=None, snowflake_warehouse="second")
    assert (manual["scheduler"], manual["warehouse"], rows()) == ("DISABLE", "SECOND", [1, 2])
    assert run(materialized="table", refresh_mode=None, query_tag="nightly") is None
    assert run(materialized="dynamic_table")["scheduler"] == "DISABLE"
    cursor.execute("INSERT INTO source VALUES (3)")
    run()
    assert rows() == [1, 2, 3]
