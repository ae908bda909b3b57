//! Each recommendation is provoked, fixed, and seen to go. One that promises a saving must deliver it.

use freshet_base::Sizes;

use crate::command_line;
use crate::support::{Client, options, with_stack};

/// A warehouse `w` that suspends soon, and a table `t` that gains a row every `minutes`.
fn fed(minutes: u32, setup: &[&str]) -> Client {
    let mut client = Client::open(options(Sizes::default()));
    client.run("CREATE WAREHOUSE w AUTO_SUSPEND = 60 INITIALLY_SUSPENDED = TRUE");
    client.run("CREATE TABLE t (n INT)");
    client.run(&format!(
        "CREATE TASK feed SCHEDULE = '{minutes} MINUTES' AS INSERT INTO t VALUES (1)"
    ));
    client.run("ALTER TASK feed RESUME");
    setup.iter().for_each(|sql| drop(client.run(sql)));
    client
}

fn table(name: &str, lag: &str, query: &str) -> String {
    format!("CREATE OR REPLACE DYNAMIC TABLE {name} TARGET_LAG = '{lag}' WAREHOUSE = w AS {query}")
}

fn count_of_t(lag: &str) -> String {
    table("d", lag, "SELECT COUNT(*) AS n FROM t")
}

const THOUSANDS: &str = "CREATE TABLE facts AS SELECT f.index AS n, '2020-01-01'::DATE AS day FROM TABLE(FLATTEN(ARRAY_GENERATE_RANGE(0, 2000))) f";

impl Client {
    fn wait(&mut self, hours: u32) -> &mut Self {
        self.run(&format!("CALL SYSTEM$WAIT({hours}, 'HOURS')"));
        self
    }

    fn advice(&mut self) -> Vec<String> {
        self.sorted("SELECT code || ' ' || object_name FROM FRESHET.COSTS.RECOMMENDATIONS")
    }

    fn advised(&mut self, code: &str, column: &str) -> Option<String> {
        self.run(&format!(
            "SELECT {column} FROM FRESHET.COSTS.RECOMMENDATIONS WHERE code = '{code}'"
        ))
        .pop()
    }

    /// Returns the credits that it promised to save in a month. The meter is compared over `hours`.
    fn follows(&mut self, code: &str, object: &str, hours: u32) -> f64 {
        let before = self.metered_month(hours);
        let advice = self
            .advised(code, "object_name, COALESCE(monthly_credits_saved, 0), fix_sql")
            .unwrap_or_else(|| panic!("{:?}", self.advice()));
        let [name, promised, fix] = advice.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{advice}")
        };
        assert_eq!(name, object);
        self.run(fix);
        assert_eq!(self.advised(code, "evidence"), None);
        let (promised, saved) =
            (promised.parse::<f64>().unwrap(), before - self.metered_month(hours));
        assert!(
            promised <= 0.0 || (saved / promised - 1.0).abs() < 0.25,
            "promised {promised}, saved {saved}"
        );
        assert_eq!(self.advised(code, "evidence"), None);
        promised
    }
}

#[test]
fn a_healthy_pipeline_gets_none() {
    with_stack(|| {
        let reader = "CREATE TASK reader SCHEDULE = '4 HOURS' AS SELECT * FROM d ->> ALTER TASK reader RESUME";
        let (staged, total) = (
            table("s", "DOWNSTREAM", "SELECT * FROM t"),
            table("d", "30 minutes", "SELECT SUM(n) AS n FROM s"),
        );
        let mut client = fed(20, &[&staged, &total, reader]);
        for hours in [0, 2, 72] {
            assert_eq!(client.wait(hours).advice(), [""; 0]);
        }
    });
}

#[test]
fn a_short_lag_without_data() {
    with_stack(|| {
        assert!(
            fed(10_000, &[&count_of_t("1 minute")]).wait(25).follows(
                "MOSTLY_NO_DATA",
                "MAIN.PUBLIC.D",
                6
            ) > 0.0
        )
    });
}

#[test]
fn downstream_without_readers() {
    with_stack(|| {
        assert!(
            fed(30, &[&count_of_t("DOWNSTREAM")]).follows(
                "DOWNSTREAM_WITHOUT_READERS",
                "MAIN.PUBLIC.D",
                2
            ) < 0.0
        )
    });
}

#[test]
fn an_input_that_is_fresher_than_its_readers_need() {
    with_stack(|| {
        let mut client =
            fed(5, &[&count_of_t("5 minutes"), &table("reader", "1 hour", "SELECT * FROM d")]);
        assert!(client.follows("FRESHER_THAN_NEEDED", "MAIN.PUBLIC.D", 6) > 100.0);
    });
}

#[test]
fn a_lag_that_cannot_be_met() {
    with_stack(|| {
        let slow = "ALTER DYNAMIC TABLE d SET ASSUMED_REFRESH_SECONDS = 200";
        let mut client = fed(
            30,
            &[&count_of_t("5 minutes"), &table("reader", "10 minutes", "SELECT * FROM d"), slow],
        );
        let fix = client.advised("LAG_CANNOT_BE_MET", "fix_sql").unwrap();
        client.run(&fix);
        assert_eq!(client.wait(1).advice(), [""; 0]);
    });
}

#[test]
fn a_warehouse_that_is_too_large_or_idles() {
    with_stack(|| {
        let mut client = fed(
            20,
            &[
                &count_of_t("30 minutes"),
                "ALTER WAREHOUSE w SET WAREHOUSE_SIZE = LARGE AUTO_SUSPEND = 600",
            ],
        );
        assert!(client.follows("WAREHOUSE_TOO_LARGE", "W", 5) > 1000.0);
        assert!(client.follows("WAREHOUSE_IDLES", "W", 5) > 100.0);
    });
}

#[test]
fn a_table_that_nobody_reads() {
    with_stack(|| {
        assert!(fed(30, &[&count_of_t("1 hour")]).follows("UNREAD", "MAIN.PUBLIC.D", 25) > 10.0)
    });
}

#[test]
fn a_table_that_nobody_reads_overnight() {
    with_stack(|| {
        let reader = "CREATE TASK reader SCHEDULE = 'USING CRON 0 9-17 * * * UTC' AS SELECT * FROM d ->> ALTER TASK reader RESUME";
        let mut client = fed(30, &[&count_of_t("30 minutes"), reader]);
        assert!(client.wait(36).follows("UNREAD_OVERNIGHT", "MAIN.PUBLIC.D", 24) > 10.0);
    });
}

#[test]
fn auto_that_resolved_to_full() {
    with_stack(|| {
        let mut client = fed(30, &[&table("d", "1 hour", "SELECT n, RANDOM() AS r FROM t")]);
        assert!(client.advised("AUTO_RESOLVED_TO_FULL", "evidence").unwrap().contains("RANDOM"));
        client.run(&table("d", "1 hour", "SELECT n FROM t"));
        assert_eq!(client.advice(), [""; 0]);
    });
}

#[test]
fn loads_that_replace_or_empty_a_source() {
    for (load, advice) in [
        ("CREATE OR REPLACE TABLE t AS SELECT 1 AS n", "FREQUENT_REINITIALIZATION MAIN.PUBLIC.D"),
        ("INSERT OVERWRITE INTO t VALUES (1)", "TRUNCATE_AND_RELOAD MAIN.PUBLIC.T"),
    ] {
        with_stack(|| {
            let mut client =
                fed(30, &[&count_of_t("1 hour"), &format!("ALTER TASK feed MODIFY AS {load}")]);
            assert_eq!(client.wait(5).advice(), [advice]);
            client.run("ALTER TASK feed MODIFY AS INSERT INTO t VALUES (1)");
            assert_eq!(client.wait(5).advice(), [""; 0]);
        });
    }
}

#[test]
fn old_rows_that_could_be_frozen() {
    with_stack(|| {
        let full = "CREATE DYNAMIC TABLE d TARGET_LAG = '1 hour' WAREHOUSE = w REFRESH_MODE = FULL AS SELECT * FROM facts";
        let mut client = fed(
            30,
            &[
                THOUSANDS,
                full,
                "ALTER TASK feed MODIFY AS INSERT INTO facts SELECT 1, CURRENT_DATE",
            ],
        );
        client.follows("FREEZABLE_ROWS", "MAIN.PUBLIC.D", 4);
        assert!(client.last_statistic("d", "numInsertedRows") < 20);
    });
}

#[test]
fn churn_that_should_be_transient() {
    with_stack(|| {
        let mut client = fed(
            240,
            &[
                THOUSANDS,
                &table("d", "4 hours", "SELECT * FROM facts"),
                "ALTER TASK feed MODIFY AS UPDATE facts SET n = n + 5000",
            ],
        );
        client.run("ALTER ACCOUNT SET STORAGE_PRICE_PER_TB = 1000000000");
        let promised: f64 = client
            .wait(240)
            .advised("CHURN_SHOULD_BE_TRANSIENT", "monthly_saving")
            .unwrap()
            .parse()
            .unwrap();
        let monthly = "SELECT SUM(storage_cost) * 730 / 24 FROM FRESHET.COSTS.BY_DYNAMIC_TABLE WHERE name = 'D' AND usage_date = CURRENT_DATE - 1";
        let before = client.number(monthly);
        client.follows("CHURN_SHOULD_BE_TRANSIENT", "MAIN.PUBLIC.D", 1);
        let saved = before - client.wait(240).number(monthly);
        assert!((saved / promised - 1.0).abs() < 0.25, "promised {promised}, saved {saved}");
    });
}

#[test]
fn the_command_prints_the_summary_and_the_advice() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().to_str().unwrap();
    let script = format!(
        "CREATE WAREHOUSE w AUTO_SUSPEND = NULL; CREATE TABLE t (n INT); {}; CALL SYSTEM$WAIT(2, 'HOURS')",
        count_of_t("1 hour")
    );
    command_line::run(
        &["sql", "--data", data, "--virtual-time", "2026-01-05T00:00:00Z"],
        script.as_bytes(),
    );
    let (status, out, errors) = command_line::run(&["costs", "--data", data], b"");
    assert_eq!((status, errors.as_str()), (0, ""));
    for expected in [
        "As of 2026-01-05T02:00",
        "MAIN.PUBLIC.D",
        "26280.00",
        "WAREHOUSE_IDLES: W (saves 2189.",
        "ALTER WAREHOUSE W SET AUTO_SUSPEND = 60;",
    ] {
        assert!(out.contains(expected), "{expected}\n{out}");
    }
}
