//! Short statements whose plans would be huge are refused before those are built.

use freshet_base::Sizes;

use crate::support::{Client, each, nested, options, with_stack};

#[test]
fn what_multiplies_is_refused() {
    let recursion = "WITH r{n} (n) AS (SELECT 1 UNION ALL SELECT n FROM r{n}, ({})) SELECT 1";
    let pivot = "(SELECT 1 FROM t PIVOT (SUM({}) FOR c1 IN (1, 2, 3)))";
    let (large, parts) = (format!("COALESCE({})", each("c1", 1000, ",")), "2000000 parts");
    let numbers = |count| each("{n}", count, ",");
    let doubling = each(", w{n} AS (SELECT MAX(x.a) a FROM w{m} x JOIN w{m} y USING (a))", 30, "");
    let cases = [
        (
            format!("SELECT (WITH w0 AS (SELECT c1 a){doubling} SELECT a FROM w30) FROM t"),
            "1000 steps",
        ),
        (
            format!(
                "WITH r (a) AS (SELECT 1 UNION ALL (WITH w0 AS (SELECT a FROM r){doubling} \
                 SELECT a FROM w30)) SELECT * FROM r"
            ),
            "1000 steps",
        ),
        (nested(recursion, "SELECT 1", 30), "10000 times"),
        (format!("SELECT {}", nested(pivot, "c2", 20)), "10000 times"),
        (format!("SELECT * FROM t PIVOT (SUM(c2) FOR c1 IN ({}))", numbers(5001)), "5000 columns"),
        (format!("SELECT * FROM t UNPIVOT (v FOR k IN ({}))", each("c1", 3000, ",")), parts),
        (format!("SELECT 1 FROM t GROUP BY ROLLUP ({})", each("c1", 50_000, ",")), "128 grouping"),
        (format!("SELECT {large}::TEXT LIKE ANY ({}) FROM t", each("'{n}'", 3000, ",")), parts),
        (format!("SELECT ({large}, c2) IN ({}) FROM t", each("({n}, 1)", 3000, ",")), parts),
        (format!("SELECT CASE {large} {} END FROM t", each("WHEN {n} THEN 1", 3000, " ")), parts),
        (format!("SELECT DECODE({large}, {}) FROM t", numbers(6000)), parts),
        (each("SELECT 1 AS c{n}", 2000, " UNION ALL BY NAME "), parts),
        (
            format!(
                "SELECT {large} AS a, [{}], a::TEXT LIKE ANY ({}) FROM t",
                each("a", 50, ",") + &format!("], [{}", each("a", 50, ",")).repeat(23),
                each("'{n}'", 1200, ",")
            ),
            parts,
        ),
        (format!("SELECT [{}] FROM t", each("MAX(c1 + {n})", 20_001, ",")), "20000 aggregates"),
        (
            format!("SELECT [{}] FROM t", each("LAG({n}) OVER (ORDER BY c1)", 20_001, ",")),
            "20000 agg",
        ),
        (format!("SELECT [{}] FROM t", each("GROUPING(c1 + {n})", 20_001, ",")), "20000 agg"),
        (format!("SELECT 1 FROM {}", each("t t{n}", 51, ",")), "50000 columns"),
        (
            format!("SELECT {} FROM t", each("RANK() OVER (ORDER BY c1 + {n})", 2001, ",")),
            "2000 steps",
        ),
        (
            format!(
                "MERGE INTO t USING (SELECT 1 AS k) ON c1 = k {}",
                each("WHEN MATCHED AND c2 = {n} THEN UPDATE SET c2 = 0", 600, " ")
            ),
            parts,
        ),
    ];
    with_stack(|| {
        let mut client = Client::open(options(Sizes::default()));
        client.run(&format!("CREATE TABLE t ({})", each("c{n} INT", 1000, ",")));
        for (sql, limit) in &cases {
            let error = client.error(sql);
            assert!(error.contains(&format!("limit of {limit}")), "{sql:.80}: {error:.300}");
        }
    });
}
