//! Dynamic tables in the shapes of generated SQL: wide, deep, long and skewed. These time nothing.
//! Where a walk could be exponential, the shape is deep enough that the test would never end.

use freshet_base::Sizes;

use crate::support::{Client, INCREMENTAL, each, nested, options, with_stack};

const ROWS: &str = "SELECT k, v FROM t";

const CHANGES: [&str; 3] = [
    "INSERT INTO t VALUES (3, 40), (30, 1), (NULL, 3)",
    "UPDATE t SET v = v + 5 WHERE k IN (4, 5)",
    "DELETE FROM t WHERE k IN (0, 7)",
];

/// With a table `t` of twelve rows.
fn client() -> Client {
    let mut client = Client::open(options(Sizes::default()));
    client.create_numbers(12);
    client.run("CREATE TABLE t AS SELECT n AS k, n * 2 AS v FROM numbers");
    client
}

/// As [`nested`] over [`ROWS`], where each level has a name and so can be used twice.
fn named_levels(depth: usize, level: &str) -> String {
    let step = format!(", l{{n}} AS ({})", level.replace("{}", "l{m}"));
    format!("WITH l0 AS ({ROWS}){} SELECT * FROM l{depth}", each(&step, depth, ""))
}

/// Refreshes the table `d`, which must take a step and then equal `query`.
fn assert_steps(client: &mut Client, query: &str) {
    client.run("ALTER DYNAMIC TABLE d REFRESH");
    assert_eq!(client.last_refresh("d", "refresh_action"), "INCREMENTAL", "{query}");
    assert_eq!(client.sorted("SELECT * FROM d"), client.sorted(query), "{query}");
}

fn assert_follows(query: &str) {
    with_stack(|| {
        let mut client = client();
        client.run(&format!("CREATE DYNAMIC TABLE d {INCREMENTAL} AS {query}"));
        assert_eq!(client.sorted("SELECT * FROM d"), client.sorted(query), "{query}");
        for change in CHANGES {
            client.run(change);
            assert_steps(&mut client, query);
        }
    });
}

#[test]
fn many_joins() {
    for (kind, count) in [("JOIN", 19), ("LEFT JOIN", 10), ("FULL JOIN", 10)] {
        let joins = each(&format!("{kind} t t{{n}} ON t{{n}}.v = t{{m}}.v"), count, " ");
        assert_follows(&format!("SELECT t0.k, t{count}.k AS last FROM t t0 {joins}"));
    }
    for kind in ["LEFT", "FULL"] {
        let level =
            format!("SELECT t.k, s.v FROM t {kind} JOIN ({{}}) s ON s.k = t.v AND s.v > t.k");
        assert_follows(&nested(&level, ROWS, 10));
    }
}

#[test]
fn many_columns() {
    assert_follows(&format!("SELECT {} FROM t", each("v + {n} AS c{n}", 100, ", ")));
    let calls = each("SUM(v + {n}) AS s{n}, MIN(v - {n}) AS m{n}", 40, ", ");
    assert_follows(&format!("SELECT k % 3 AS g, {calls} FROM t GROUP BY 1"));
}

#[test]
fn more_distinct_arguments_than_one_pass_takes() {
    let calls =
        each("COUNT(DISTINCT v % {n}) AS c{n}, SUM(DISTINCT NULLIF(k % {n}, 0)) AS s{n}", 20, ", ");
    assert_follows(&format!("SELECT k % 3 AS g, {calls}, MEDIAN(v) AS m FROM t GROUP BY 1"));
    assert_follows(&format!("SELECT COUNT(*) AS n, {calls} FROM t WHERE k > 20"));
}

#[test]
fn many_branches() {
    let union = each("SELECT k, v + {n} AS v FROM t WHERE k % 3 = {n} % 3", 50, " UNION ALL ");
    assert_follows(&format!(
        "SELECT k, SUM(u.v) AS v FROM ({union}) u JOIN t USING (k) GROUP BY k"
    ));
}

#[test]
fn nested_subqueries() {
    for level in [
        "SELECT k, MAX(v) + 1 AS v FROM ({}) GROUP BY k",
        "SELECT k, v FROM t WHERE k IN (SELECT k FROM ({}))",
        "SELECT k, v FROM t WHERE EXISTS (SELECT 1 FROM ({}) s WHERE s.k = t.k)",
        "SELECT k, v FROM t WHERE v < (SELECT MAX(v) FROM ({}))",
    ] {
        assert_follows(&nested(level, ROWS, 9));
    }
}

#[test]
fn each_of_several_equal_steps_is_taken() {
    for step in [
        "SELECT k, v + v AS v FROM ({})",
        "SELECT k + v AS k, k - v AS v FROM ({})",
        "SELECT k, IFF(v > 0, v - 1, v) AS v FROM ({})",
        "SELECT v AS k, k AS v FROM ({})",
        "SELECT k, v * v AS v FROM ({}) WHERE k < 5",
    ] {
        (2..=3).for_each(|depth| assert_follows(&nested(step, ROWS, depth)));
    }
}

#[test]
fn a_filter_is_not_written_out_through_steps_that_use_their_column_twice() {
    let steps = nested("SELECT k, IFF(v > 9, 9, v) AS v FROM ({})", ROWS, 40);
    assert_follows(&format!("{steps} WHERE v > 1"));
    assert_follows(&nested("SELECT k, v + v AS v FROM ({}) WHERE v IS NOT NULL", ROWS, 40));
}

#[test]
fn a_chain_of_diamonds() {
    with_stack(|| {
        let (mut client, mut below) = (client(), "t".to_owned());
        for n in 0..30 {
            let sides = ["a", "b"].map(|side| format!("{side}{n}"));
            for name in &sides {
                client.run(&format!(
                    "CREATE DYNAMIC TABLE {name} {INCREMENTAL} AS SELECT DISTINCT k, v FROM {below}"
                ));
            }
            below = format!("(SELECT * FROM {} UNION ALL SELECT * FROM {})", sides[0], sides[1]);
        }
        client.run(&format!("CREATE DYNAMIC TABLE d {INCREMENTAL} AS SELECT * FROM a29"));
        for change in CHANGES {
            client.run(change);
            assert_steps(&mut client, "SELECT * FROM t");
        }
    });
}

#[test]
fn a_new_row_of_a_crowded_key_reads_none_of_the_crowd() {
    for query in [
        "SELECT c.v, t.v AS w FROM crowd c JOIN t USING (k)",
        "SELECT c.v, t.v AS w FROM crowd c FULL JOIN t ON c.k = t.k",
        "SELECT c.v, t.v AS w FROM crowd c LEFT JOIN t ON c.k = t.k AND c.v > t.v",
        "SELECT k, MIN(v) AS low, MAX(v) AS high, COUNT(DISTINCT v) AS n FROM crowd GROUP BY k",
        "SELECT * FROM crowd QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC) = 1",
        "SELECT k FROM crowd",
    ] {
        with_stack(|| {
            let mut client = client();
            client.create_numbers(1000);
            client.run("CREATE TABLE crowd AS SELECT 4 AS k, n AS v FROM numbers");
            client.run(&format!("CREATE DYNAMIC TABLE d {INCREMENTAL} AS {query}"));
            client.run("INSERT INTO crowd VALUES (4, 5000)");
            assert_steps(&mut client, query);
            assert!(client.last_statistic("d", "numReadRows") < 10, "{query}");

            client.run("UPDATE t SET v = 500 WHERE k = 4");
            client.run("DELETE FROM crowd WHERE v % 5 = 0");
            assert_steps(&mut client, query);
        });
    }
}

/// There are 10¹⁰ pairs of a deletion and an insertion.
#[test]
fn a_crowded_key_moves_from_one_side_of_a_join_to_the_other() {
    with_stack(|| {
        let mut client = client();
        client.create_numbers(100_000);
        client.run("CREATE TABLE crowd AS SELECT -1 AS k, n AS v FROM numbers");
        let query = "SELECT c.v, t.v AS w FROM crowd c JOIN t USING (k)";
        client.run(&format!("CREATE DYNAMIC TABLE d {INCREMENTAL} AS {query}"));
        client.run("INSERT INTO t SELECT * FROM crowd");
        client.run("INSERT OVERWRITE INTO crowd VALUES (4, 4)");
        assert_steps(&mut client, query);
    });
}

#[test]
fn the_last_of_many_refreshes_reads_as_much_as_the_first() {
    with_stack(|| {
        let mut client = client();
        let query = "SELECT k, SUM(v) AS v FROM t LEFT JOIN numbers ON n = k GROUP BY k";
        client.run(&format!("CREATE DYNAMIC TABLE d {INCREMENTAL} AS {query}"));
        let read = Vec::from_iter((0..100).map(|round| {
            client.run(&format!("UPDATE t SET v = v + 1 WHERE k = {}", round % 12));
            assert_steps(&mut client, query);
            client.last_statistic("d", "numReadRows")
        }));
        assert!(read.iter().all(|&rows| rows == read[0]), "{read:?}");
    });
}

#[test]
fn a_frozen_column_comes_through_levels_that_each_use_the_last_twice() {
    with_stack(|| {
        let mut client = client();
        let query = named_levels(40, "SELECT k, v FROM {} UNION SELECT k, v FROM {}");
        client
            .run(&format!("CREATE DYNAMIC TABLE d {INCREMENTAL} FROZEN WHERE (k < 2) AS {query}"));
        client.run("DELETE FROM t");
        assert_steps(&mut client, "SELECT n, n * 2 FROM numbers WHERE n < 2");
    });
}

#[test]
fn a_stream_follows_levels_that_each_use_the_last_twice() {
    with_stack(|| {
        let mut client = client();
        let query = named_levels(20, "SELECT a.k, b.v FROM {} a JOIN {} b ON a.k = b.k");
        client.run(&format!("CREATE VIEW deep AS {query}"));
        client.run("CREATE STREAM s ON VIEW deep");
        client.run("UPDATE t SET v = 9 WHERE k = 1");
        assert_eq!(
            client.sorted("SELECT k, v, METADATA$ACTION, METADATA$ISUPDATE FROM s"),
            ["1 | 2 | DELETE | true", "1 | 9 | INSERT | true"]
        );
    });
}

#[test]
fn a_frozen_region_that_is_a_long_list_grows_without_a_rebuild() {
    with_stack(|| {
        let mut client = client();
        let region = |count| format!("FROZEN WHERE (k IN ({}))", each("100{n}", count, ", "));
        let query = "SELECT * FROM t";
        client.run(&format!("CREATE DYNAMIC TABLE d {INCREMENTAL} {} AS {query}", region(5000)));
        client.run(&format!("ALTER DYNAMIC TABLE d SET {}", region(5001)));
        client.run(CHANGES[0]);
        assert_steps(&mut client, query);

        client.run(&format!("ALTER DYNAMIC TABLE d SET {}", region(5000)));
        client.run("ALTER DYNAMIC TABLE d REFRESH");
        assert_eq!(client.last_refresh("d", "refresh_action"), "REINITIALIZE");
    });
}
