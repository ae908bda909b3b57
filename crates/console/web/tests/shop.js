// A pipeline with one of each kind of trouble, after some hours of work.

const table = (name, lag, query, options = "WAREHOUSE = compute_wh") =>
  `CREATE DYNAMIC TABLE ${name} TARGET_LAG = ${lag} ${options} AS ${query}`;

export function shop(hours) {
  return [
    "CREATE WAREHOUSE reports WAREHOUSE_SIZE = MEDIUM AUTO_SUSPEND = 600",
    "CREATE TABLE customers AS SELECT SEQ4() AS id, DECODE(SEQ4() % 3, 0, 'Asia', 1, 'Europe', 'Africa') AS region FROM TABLE(GENERATOR(ROWCOUNT => 90))",
    "CREATE TABLE orders AS SELECT SEQ4() AS id, SEQ4() % 90 AS customer_id, 5 + SEQ4() % 70 AS amount FROM TABLE(GENERATOR(ROWCOUNT => 900))",
    "CREATE TABLE refunds (order_id INT, amount VARCHAR)",
    table(
      "regional_orders",
      "DOWNSTREAM",
      "SELECT o.id, region, amount FROM orders o JOIN customers c ON c.id = customer_id",
    ),
    table(
      "revenue",
      "'30 minutes'",
      "SELECT region, SUM(amount) AS total FROM regional_orders GROUP BY region",
      "WAREHOUSE = reports COMMENT = 'For the morning report'",
    ),
    table("clean_refunds", "DOWNSTREAM", "SELECT order_id, amount::NUMBER(9,2) AS amount FROM refunds"),
    table(
      "refunds_by_region",
      "DOWNSTREAM",
      "SELECT region, SUM(r.amount) AS total FROM clean_refunds r JOIN regional_orders o ON o.id = order_id GROUP BY region",
    ),
    table(
      "net_revenue",
      "'1 hour'",
      "SELECT region, r.total - NVL(f.total, 0) AS total FROM revenue r LEFT JOIN refunds_by_region f USING (region)",
    ),
    table("big_orders", "'2 hours'", "SELECT * FROM orders WHERE amount > 60"),
    "CREATE TASK feed SCHEDULE = '45 MINUTES' AS INSERT INTO orders SELECT MAX(id) + 1, 7, 65 FROM orders",
    "ALTER TASK feed RESUME",
    `CALL SYSTEM$WAIT(${hours}, 'HOURS')`,
    "INSERT INTO refunds VALUES (1, 'twelve')",
    "CALL SYSTEM$WAIT(70, 'MINUTES')",
  ];
}
