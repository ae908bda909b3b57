"""SQLAlchemy's core, its mapper and its reflection."""

from datetime import date
from decimal import Decimal

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from conftest import PASSWORD


@pytest.fixture
def engine(server, database):
    url = sa.URL.create(
        "snowflake", "admin", PASSWORD, "127.0.0.1", server.port, f"{database}/public"
    )
    opened = sa.create_engine(url, connect_args={"account": "test", "protocol": "http"})
    yield opened
    opened.dispose()


class Base(orm.DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customers"
    id = sa.Column(sa.Integer, sa.Sequence("customer_ids"), primary_key=True)
    name = sa.Column(sa.String(20), nullable=False, unique=True, comment="as invoiced")


ORDERS = sa.Table(
    "orders",
    Base.metadata,
    sa.Column("customer", sa.ForeignKey("customers.id")),
    sa.Column("net", sa.Numeric(9, 2)),
    sa.Column("day", sa.Date),
    comment="one row a sale",
)


def test_objects_are_stored_and_a_rollback_holds(engine):
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add(Customer(name="ana"))
        session.commit()
        session.add(Customer(name="bo"))
        session.flush()
        session.rollback()
        sales = [{"customer": 1, "net": Decimal("1.25"), "day": date(2024, 1, n)} for n in (1, 2)]
        session.execute(ORDERS.insert(), sales)
        totals = sa.select(Customer.name, sa.func.sum(ORDERS.c.net)).outerjoin(ORDERS)
        assert session.execute(totals.group_by(Customer.name)).all() == [("ana", Decimal("2.50"))]
    Base.metadata.drop_all(engine)
    assert not sa.inspect(engine).has_table("orders")


def test_reflection(engine):
    Base.metadata.create_all(engine)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE VIEW names AS SELECT name FROM customers")
        connection.exec_driver_sql(
            "CREATE DYNAMIC TABLE totals TARGET_LAG = DOWNSTREAM WAREHOUSE = compute_wh"
            " AS SELECT SUM(net) AS total FROM orders"
        )
    inspector, reflected = sa.inspect(engine), sa.MetaData()
    assert "public" in inspector.get_schema_names()
    assert inspector.get_view_names() == ["names"]
    assert "SELECT name FROM customers" in inspector.get_view_definition("names")
    assert inspector.get_table_comment("orders") == {"text": "one row a sale"}
    assert inspector.get_unique_constraints("customers")[0]["column_names"] == ["name"]
    reflected.reflect(engine)
    assert set(reflected.tables) == {"customers", "orders", "totals"}
    customers, orders = reflected.tables["customers"].c, reflected.tables["orders"].c
    assert customers.id.primary_key
    assert orders.customer.references(customers.id)
    name = customers.name
    assert (name.type.length, name.nullable, name.comment) == (20, False, "as invoiced")
    assert (orders.net.type.precision, orders.net.type.scale) == (9, 2)
