-- Eight common shapes of pipeline over the TPC-H tables. Each is exact, and has only one right result.

-- name: filter_project
SELECT l_orderkey, l_linenumber, l_shipdate, LOWER(l_shipinstruct) AS instruction,
       l_extendedprice * (1 + l_tax) AS gross
FROM lineitem
WHERE l_discount < 0.10;

-- name: four_way_join
SELECT n_name, c_name, c_mktsegment, o_orderkey, o_orderdate, o_orderpriority, l_linenumber, l_extendedprice
FROM orders
JOIN lineitem ON l_orderkey = o_orderkey
JOIN customer ON c_custkey = o_custkey
JOIN nation ON n_nationkey = c_nationkey;

-- name: join_group_by
SELECT o_orderdate, c_mktsegment, c_nationkey, SUM(l_extendedprice * (1 + l_tax)) AS gross, COUNT(*) AS line_count
FROM orders
JOIN lineitem ON l_orderkey = o_orderkey
JOIN customer ON c_custkey = o_custkey
GROUP BY o_orderdate, c_mktsegment, c_nationkey;

-- name: min_max_distinct
SELECT l_suppkey, COUNT(DISTINCT l_partkey) AS part_count, MIN(l_receiptdate) AS first_receipt,
       MAX(l_extendedprice) AS top_price
FROM lineitem
GROUP BY l_suppkey;

-- name: latest_per_key
SELECT o_orderkey, o_custkey, o_totalprice, o_orderdate
FROM orders
QUALIFY ROW_NUMBER() OVER (PARTITION BY o_custkey ORDER BY o_orderdate DESC, o_orderkey DESC) = 1;

-- name: running_sum
SELECT o_orderkey, o_custkey,
       SUM(o_totalprice) OVER (
           PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
       ) AS total_so_far
FROM orders;

-- name: left_join_group_by
SELECT c_mktsegment, c_custkey, SUM(o_totalprice) AS lifetime_value, COUNT(o_orderkey) AS order_count
FROM customer
LEFT JOIN orders ON o_custkey = c_custkey
GROUP BY c_mktsegment, c_custkey;

-- name: not_exists
SELECT o_orderkey, o_custkey, o_totalprice
FROM orders
WHERE NOT EXISTS (SELECT * FROM lineitem WHERE l_commitdate < l_receiptdate AND l_orderkey = o_orderkey);
