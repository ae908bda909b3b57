//! What a store holds when it is opened again.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use freshet_engine::{Engine, Options};

use crate::support::{Client, INCREMENTAL, START, TINY, options, with_stack};

pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder.join("segments")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn pipeline(folder: &Path) -> Client {
    let mut client = Client::on(folder, TINY);
    client.run("CREATE TABLE t AS SELECT column1 AS k, column2 AS n FROM (VALUES (1, 5), (1, 6), (2, 7), (3, 8))");
    client.run(&format!(
        "CREATE DYNAMIC TABLE low {INCREMENTAL} AS SELECT k, MIN(n) AS n FROM t GROUP BY k"
    ));
    client
}

#[test]
fn a_pipeline_carries_on_incrementally_even_without_its_indexes_and_cache() {
    with_stack(|| {
        let folder = tempfile::tempdir().unwrap();
        pipeline(folder.path()).run("DELETE FROM t WHERE n = 5");
        let indexes = files(folder.path(), "index");
        assert!(indexes.len() > 1);
        fs::write(&indexes[0], "cut").unwrap();
        indexes[1..].iter().for_each(|index| fs::remove_file(index).unwrap());

        let mut client = Client::on(folder.path(), TINY);
        fs::remove_dir_all(folder.path().join("cache")).unwrap();
        client.run("ALTER DYNAMIC TABLE low REFRESH");
        assert_eq!(client.last_refresh("low", "refresh_action"), "INCREMENTAL");
        assert_eq!(client.sorted("SELECT * FROM low"), ["1 | 6", "2 | 7", "3 | 8"]);
    });
}

#[test]
fn what_was_never_committed_leaves_no_file() {
    with_stack(|| {
        let folder = tempfile::tempdir().unwrap();
        let mut client = pipeline(folder.path());
        let committed = files(folder.path(), "parquet").len();
        client.run("BEGIN");
        client.run("INSERT INTO t SELECT * FROM t");
        assert_eq!(files(folder.path(), "parquet").len(), committed + 1);
        drop(client);
        assert_eq!(files(folder.path(), "parquet").len(), committed);

        for left_by_a_crash in ["999.parquet", "x.partial"] {
            fs::write(folder.path().join("segments").join(left_by_a_crash), "").unwrap();
        }
        assert_eq!(Client::on(folder.path(), TINY).run("SELECT COUNT(*) FROM t"), ["4"]);
        assert_eq!(
            files(folder.path(), "parquet").len() + files(folder.path(), "partial").len(),
            committed
        );
    });
}

#[test]
fn a_refresh_that_misses_a_row_is_refused_and_the_next_one_rebuilds() {
    with_stack(|| {
        let make = |folder: &Path, rows: &str| {
            let mut client = Client::on(folder, TINY);
            client.run(&format!("CREATE TABLE t AS SELECT column1 AS n FROM (VALUES {rows})"));
            client.run(&format!("CREATE DYNAMIC TABLE kept {INCREMENTAL} AS SELECT n FROM t"));
        };
        let folder = tempfile::tempdir().unwrap();
        make(folder.path(), "(1), (2), (3)");
        // A whole index that has the wrong keys.
        let other = tempfile::tempdir().unwrap();
        make(other.path(), "(4), (5), (6)");
        let [index] = &files(folder.path(), "index")[..] else { panic!("expected one index") };
        fs::copy(&files(other.path(), "index")[0], index).unwrap();

        let mut client = Client::on(folder.path(), TINY);
        client.run("DELETE FROM t WHERE n = 2");
        assert!(client.error("ALTER DYNAMIC TABLE kept REFRESH").starts_with("002781"));
        assert_eq!(client.sorted("SELECT * FROM kept"), ["1", "2", "3"]);
        client.run("ALTER DYNAMIC TABLE kept REFRESH");
        assert_eq!(client.last_refresh("kept", "refresh_action"), "REINITIALIZE");
        assert_eq!(client.sorted("SELECT * FROM kept"), ["1", "3"]);
    });
}

#[test]
fn the_scheduler_goes_on_after_the_clock_has_stepped_back() {
    with_stack(|| {
        let folder = tempfile::tempdir().unwrap();
        let mut client = Client::on(folder.path(), TINY);
        client.run("CALL SYSTEM$WAIT(30, 'DAYS')");
        client.run("CREATE TABLE t (n INT)");
        client.run("CREATE DYNAMIC TABLE kept TARGET_LAG = '1 minute' WAREHOUSE = compute_wh AS SELECT n FROM t");
        drop(client);

        let mut client = Client::on(folder.path(), TINY);
        for value in ["1", "2"] {
            client.run(&format!("INSERT OVERWRITE INTO t VALUES ({value})"));
            client.run("CALL SYSTEM$WAIT(1, 'MINUTES')");
            assert_eq!(client.run("SELECT * FROM kept"), [value]);
        }
    });
}

#[test]
fn a_folder_with_segments_but_no_catalog_is_left_alone() {
    with_stack(|| {
        let folder = tempfile::tempdir().unwrap();
        drop(pipeline(folder.path()));
        let before = files(folder.path(), "parquet");
        fs::remove_file(folder.path().join("catalog.sqlite")).unwrap();
        let refusal = Engine::open(Options { data: Some(folder.path().into()), ..options(TINY) })
            .err()
            .unwrap();
        assert!(refusal.message().contains("not a whole store"), "{refusal}");
        assert_eq!(files(folder.path(), "parquet"), before);
    });
}

#[test]
fn after_downtime_a_table_catches_up_in_one_refresh_and_a_task_in_one_run() {
    with_stack(|| {
        let folder = tempfile::tempdir().unwrap();
        let mut client = Client::on(folder.path(), TINY);
        client.run("CREATE TABLE t (n INT)");
        client.run("CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = compute_wh AS SELECT n FROM t");
        client.run("CREATE TASK hourly SCHEDULE = '1 HOUR' AS SELECT 1");
        client.run("ALTER TASK hourly RESUME");
        client.run("INSERT INTO t VALUES (1)");
        drop(client);

        let (data, virtual_time) =
            (Some(folder.path().to_owned()), Some(START + Duration::from_secs(20_000)));
        let mut client = Client::open(Options { data, virtual_time, ..options(TINY) });
        client.run("CALL SYSTEM$WAIT(30)");
        assert_eq!(client.run("SELECT n FROM d"), ["1"]);
        let refreshes =
            "SELECT refresh_trigger FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY())";
        assert_eq!(client.sorted(refreshes), ["CREATION", "SCHEDULED"]);
        assert_eq!(
            client.sorted("SELECT state FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY())"),
            ["SCHEDULED", "SUCCEEDED"]
        );
    });
}
