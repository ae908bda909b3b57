"""Statements that change the source tables, in SQL that both engines read alike."""

from .settings import Settings

# Multiplying by SLOTS over the golden ratio spreads keys evenly over the slots. A range of slots
# is then a known share of the rows, from all over the table: neither engine gains from locality.
SLOTS = 10_000_019
MULTIPLIER = 6_180_351

ROWS_AT_SCALE_1 = {
    "orders": 1_500_000,
    "customer": 150_000,
    "part": 200_000,
    "supplier": 10_000,
}


class TooFewOrdersError(Exception):
    """The rounds would need more orders than the data has."""


class SmallChanges:
    """Rounds, numbered from 0, that each pick orders that no other round picks."""

    def __init__(self, settings: Settings, rounds: int) -> None:
        self._scale = settings.scale
        orders = ROWS_AT_SCALE_1["orders"] * settings.scale
        if rounds * settings.orders_changed > orders:
            raise TooFewOrdersError(
                f"{rounds} rounds of {settings.orders_changed:,} need more than the "
                f"{orders:,.0f} orders of this scale: lower --orders-changed or --rounds"
            )
        self._width = max(1, int(SLOTS * settings.orders_changed / 3 / orders))

    def orders(self, number: int) -> list[str]:
        """Inserts, updates and deletes orders with their line items, and updates some customers."""

        def picked(key: str, third: int) -> str:
            return _in_slots(key, (3 * number + third) * self._width, self._width)

        def copy(table: str, key: str) -> str:
            # TPC-H uses the first 8 of every 32 order keys, and leaves the rest for new orders.
            return (
                f"INSERT INTO {table} SELECT * REPLACE ({key} + 8 AS {key}) FROM {table} "
                f"WHERE {picked(key, 0)} AND {key} % 32 < 8"
            )

        return [
            copy("orders", "o_orderkey"),
            copy("lineitem", "l_orderkey"),
            f"UPDATE orders SET o_totalprice = o_totalprice + 2.5 WHERE {picked('o_orderkey', 1)}",
            "UPDATE lineitem SET l_extendedprice = l_extendedprice + 0.5 "
            f"WHERE {picked('l_orderkey', 1)}",
            f"DELETE FROM lineitem WHERE {picked('l_orderkey', 2)}",
            f"DELETE FROM orders WHERE {picked('o_orderkey', 2)}",
            f"UPDATE customer SET c_mktsegment = {_OTHER_SEGMENT}, c_acctbal = c_acctbal + 100 "
            f"WHERE {self._few('customer', 'c_custkey', number)}",
        ]

    def catalogue(self, number: int) -> list[str]:
        """Updates some parts, offers and suppliers, in columns that queries filter and join on."""
        return [
            "UPDATE part SET p_size = p_size % 50 + 1, p_brand = 'Brand#23', "
            f"p_container = 'MED BOX' WHERE {self._few('part', 'p_partkey', 2 * number)}",
            "UPDATE partsupp SET ps_supplycost = ps_supplycost + 10, "
            "ps_availqty = 10000 - ps_availqty "
            f"WHERE {self._few('part', 'ps_partkey', 2 * number + 1)}",
            "UPDATE supplier SET s_nationkey = (s_nationkey + 1) % 25, s_acctbal = s_acctbal + 100 "
            f"WHERE {self._few('supplier', 's_suppkey', number)}",
        ]

    def _few(self, table: str, key: str, number: int) -> str:
        """The same share of rows as is updated in orders, but at least about three."""
        width = max(self._width, int(3 * SLOTS / (ROWS_AT_SCALE_1[table] * self._scale)))
        return _in_slots(key, number * width % SLOTS, width)


def half_of_the_rows(number: int) -> list[str]:
    """Each pipeline reads a changed column of each of these that it uses, so none is spared."""
    half = f"% 2 = {number % 2}"
    return [
        "UPDATE lineitem SET l_extendedprice = l_extendedprice + 0.5, "
        f"l_receiptdate = l_receiptdate + 1 WHERE l_orderkey {half}",
        "UPDATE orders SET o_totalprice = o_totalprice + 2.5, o_orderdate = o_orderdate + 1 "
        f"WHERE o_orderkey {half}",
        f"UPDATE customer SET c_mktsegment = {_OTHER_SEGMENT} WHERE c_custkey {half}",
    ]


# BUILDING is the segment that query 3 selects, so customers both enter and leave its result.
_OTHER_SEGMENT = "CASE c_mktsegment WHEN 'BUILDING' THEN 'MACHINERY' ELSE 'BUILDING' END"


def _in_slots(key: str, first: int, count: int) -> str:
    return f"{key} * {MULTIPLIER} % {SLOTS} BETWEEN {first} AND {first + count - 1}"
