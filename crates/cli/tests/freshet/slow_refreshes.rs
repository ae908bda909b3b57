//! A refresh that would run for hours, on the system's clock.

use std::time::{Duration, Instant};

use freshet_base::Sizes;
use freshet_engine::{Engine, Options};

use crate::support::{Client, options, with_stack};

const EVERY_SECOND: &str = "TARGET_LAG = '1 second' WAREHOUSE = compute_wh";
const HISTORY: &str = "TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY())";

/// With a table `slow`, which has no end of work once `t` has the rows of `numbers`.
fn with_slow_table(lag: &str, test: impl FnOnce(Client) + Send) {
    with_stack(|| {
        let engine =
            Engine::open(Options { virtual_time: None, ..options(Sizes::default()) }).unwrap();
        let mut client = Client(engine.session().unwrap());
        client.create_numbers(20_000);
        client.run("CREATE TABLE t (n INT)");
        client.run(&format!(
            "CREATE DYNAMIC TABLE slow {lag} REFRESH_MODE = FULL AS SELECT MAX(a.n + b.n + c.n) AS n FROM t a, t b, t c"
        ));
        test(client);
    });
}

/// The first row that `query` comes to have.
fn awaited(client: &mut Client, query: &str) -> String {
    let began = Instant::now();
    loop {
        if let Some(row) = client.run(query).pop() {
            return row;
        }
        assert!(began.elapsed() < Duration::from_secs(300), "{query}");
        client.run("CALL SYSTEM$WAIT(0.1)");
    }
}

#[test]
fn it_delays_only_its_readers_and_can_be_cancelled() {
    with_slow_table(EVERY_SECOND, |mut client| {
        client.run(&format!("CREATE DYNAMIC TABLE reader {EVERY_SECOND} AS SELECT n FROM slow"));
        client.run(&format!(
            "CREATE DYNAMIC TABLE apart {EVERY_SECOND} AS SELECT MIN(n) AS n FROM t"
        ));
        client.run("INSERT INTO t SELECT n FROM numbers");
        let id = awaited(
            &mut client,
            &format!("SELECT query_id FROM {HISTORY} WHERE name = 'SLOW' AND state = 'EXECUTING'"),
        );
        client.run("TRUNCATE TABLE t");
        client.run("INSERT INTO t VALUES (-1)");
        awaited(&mut client, "SELECT n FROM apart WHERE n = -1");
        awaited(&mut client, &format!("SELECT 1 FROM {HISTORY} WHERE state = 'SKIPPED'"));
        assert_eq!(client.run("SELECT n FROM reader"), ["NULL"]);

        client.run(&format!("SELECT SYSTEM$CANCEL_QUERY('{id}')"));
        awaited(&mut client, "SELECT n FROM reader WHERE n = -3");
        assert_eq!(
            client.run(&format!("SELECT state, state_code FROM {HISTORY} WHERE query_id = '{id}'")),
            ["CANCELLED | 002724"]
        );
    });
}

#[test]
fn it_ends_at_the_time_limit_of_its_warehouse() {
    with_slow_table("TARGET_LAG = DOWNSTREAM WAREHOUSE = compute_wh", |mut client| {
        client.run("INSERT INTO t SELECT n FROM numbers");
        client.run("ALTER WAREHOUSE compute_wh SET STATEMENT_TIMEOUT_IN_SECONDS = 1");
        let error = client.error("ALTER DYNAMIC TABLE slow REFRESH");
        assert!(error.contains("002724") && error.contains("timeout"), "{error}");
        client.run("ALTER WAREHOUSE compute_wh UNSET STATEMENT_TIMEOUT_IN_SECONDS");
        assert_eq!(client.last_refresh("slow", "state"), "FAILED");
        assert_eq!(client.run("SELECT n FROM slow"), ["NULL"]);
    });
}

#[test]
fn it_makes_others_queue_on_its_warehouse_until_it_is_aborted_or_a_monitor_stops_it() {
    let stops = [
        "ALTER WAREHOUSE compute_wh ABORT ALL QUERIES",
        "CREATE RESOURCE MONITOR m CREDIT_QUOTA = 0 TRIGGERS ON 1 PERCENT DO SUSPEND_IMMEDIATE ->> ALTER ACCOUNT SET RESOURCE_MONITOR = m",
    ];
    for stop in stops {
        with_slow_table(EVERY_SECOND, |mut client| {
            client.run("ALTER WAREHOUSE compute_wh SET MAX_CONCURRENCY_LEVEL = 1");
            client.run("CREATE WAREHOUSE other");
            client.run("INSERT INTO t SELECT n FROM numbers");
            awaited(&mut client, r#"SHOW WAREHOUSES ->> SELECT 1 FROM $1 WHERE "running" = 1"#);
            assert_eq!(client.run("SELECT COUNT(*) FROM t"), ["20000"]);
            client.run("USE WAREHOUSE compute_wh");
            client.run("ALTER SESSION SET STATEMENT_QUEUED_TIMEOUT_IN_SECONDS = 1");
            assert!(client.error("SELECT COUNT(*) FROM t").contains("queued timeout"));
            client.run(stop);
            awaited(&mut client, &format!("SELECT 1 FROM {HISTORY} WHERE state = 'CANCELLED'"));
        });
    }
}
