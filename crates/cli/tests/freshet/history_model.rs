//! DML, refreshes, clones, drops, streams, compaction and clean-up, as time passes. Every version of
//! every table that is within its retention equals the model's, and no other can be read.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::{Client, INCREMENTAL, TINY, cases, runner, with_stack};

const SLOTS: usize = 3;
const HOUR: i64 = 3_600_000_000;
/// Waits are multiples of five hours, so that nothing happens just as one of these runs out.
const RETENTION: i64 = 24 * HOUR;
const EXTENSION: i64 = 48 * HOUR;

/// Sorted.
type Rows = Vec<(i64, i64)>;

#[derive(Clone, Debug)]
enum Step {
    Insert(Rows),
    Update {
        k: i64,
    },
    Delete {
        k: i64,
    },
    Refresh,
    /// Replaces the table with a version of the one in another slot, or in its own.
    Clone {
        from: usize,
        version: Index,
    },
    Drop,
    Undrop,
    Consume,
    Wait {
        hours: i64,
    },
    CleanUp,
    Reopen,
}

/// Each version with a time at which it was current. Never empty.
#[derive(Clone, Debug)]
struct Table(Vec<(i64, Rows)>);

/// A table `t<n>`, a dynamic table `d<n>` over it, and a stream `s<n>` on it.
#[derive(Default)]
struct Slot {
    table: Option<Table>,
    dropped: Vec<(i64, Table)>,
    dynamic: Vec<(i64, Rows)>,
    /// Its offset, and the rows that the table had then.
    stream: Option<(i64, Rows)>,
}

impl Table {
    fn rows(&self) -> Rows {
        self.0.last().unwrap().1.clone()
    }
}

fn sums(rows: &Rows) -> Rows {
    let mut sums = BTreeMap::new();
    rows.iter().for_each(|&(k, v)| *sums.entry(k).or_default() += v);
    sums.into_iter().collect()
}

fn read(client: &mut Client, query: &str) -> Rows {
    let parse = |row: &String| {
        row.split_once(" | ").map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap())).unwrap()
    };
    let mut rows: Rows = client.run(query).iter().map(parse).collect();
    rows.sort();
    rows
}

fn at(time: i64) -> String {
    format!("AT(TIMESTAMP => TO_TIMESTAMP_LTZ({time}, 6))")
}

impl Slot {
    fn change(&mut self, client: &mut Client, sql: &str, change: impl FnOnce(&mut Rows)) {
        assert_eq!(client.attempt(sql).is_ok(), self.table.is_some(), "{sql}");
        if let Some(table) = &mut self.table {
            let mut rows = table.rows();
            change(&mut rows);
            rows.sort();
            table.0.push((client.now(), rows));
        }
    }

    fn replace(&mut self, client: &mut Client, table: Option<Table>) {
        let now = client.now();
        self.dropped.extend(std::mem::replace(&mut self.table, table).map(|old| (now, old)));
        self.stream = None;
    }

    fn refresh(&mut self, client: &mut Client, n: usize) {
        assert_eq!(
            client.attempt(&format!("ALTER DYNAMIC TABLE d{n} REFRESH")).is_ok(),
            self.table.is_some()
        );
        self.dynamic.extend(self.table.as_ref().map(|table| (client.now(), sums(&table.rows()))));
    }

    fn consume(&mut self, client: &mut Client, n: usize) {
        let (Some(table), now) = (&self.table, client.now()) else { return };
        let side = |action| format!("SELECT k, v FROM s{n} WHERE METADATA$ACTION = '{action}'");
        match self.stream.take() {
            Some((offset, mut before)) if now - offset < EXTENSION => {
                let mut after = [table.rows(), read(client, &side("DELETE"))].concat();
                before.extend(read(client, &side("INSERT")));
                [&mut before, &mut after].into_iter().for_each(|rows| rows.sort());
                assert_eq!(before, after);
                client.run(&format!("INSERT INTO sink SELECT k FROM s{n} WHERE FALSE"));
            }
            stale => {
                assert!(stale.is_none() || client.error(&side("INSERT")).contains("is stale"));
                client.run(&format!("CREATE OR REPLACE STREAM s{n} ON TABLE t{n}"));
            }
        }
        self.stream = Some((client.now(), table.rows()));
    }

    fn verify(&self, client: &mut Client, n: usize) {
        let now = client.now();
        let tables = self
            .table
            .iter()
            .map(|table| (format!("t{n}"), &table.0))
            .chain([(format!("d{n}"), &self.dynamic)]);
        for (name, versions) in tables {
            let (expired, retained) =
                versions.split_at(versions.partition_point(|(time, _)| now - time > RETENTION));
            for (time, rows) in retained {
                assert_eq!(
                    read(client, &format!("SELECT * FROM {name} {}", at(*time))),
                    *rows,
                    "{name} at {time}"
                );
            }
            if let Some((time, rows)) = expired.last() {
                assert!(
                    client.error(&format!("SELECT * FROM {name} {}", at(*time))).contains("000707")
                );
                assert_eq!(
                    read(client, &format!("SELECT * FROM {name} {}", at(now - RETENTION + HOUR))),
                    *rows,
                    "{name}"
                );
            }
        }
    }
}

fn check(steps: Vec<(usize, Step)>) {
    let folder = tempfile::tempdir().unwrap();
    let (mut client, mut slots) = (Client::on(folder.path(), TINY), Vec::new());
    client.run("CREATE SCHEMA s MAX_DATA_EXTENSION_TIME_IN_DAYS = 2");
    client.run("CREATE TABLE sink (k INT)");
    for n in 0..SLOTS {
        // Without Fail-safe, clean-up comes right up to what must be kept.
        client.run(&format!("CREATE TRANSIENT TABLE t{n} (k INT, v INT)"));
        client.run(&format!("CREATE {} DYNAMIC TABLE d{n} {INCREMENTAL} AS SELECT k, SUM(v) AS v FROM t{n} GROUP BY k", ["", "TRANSIENT"][n.min(1)]));
        let empty = vec![(client.now(), Vec::new())];
        slots.push(Slot { table: Some(Table(empty.clone())), dynamic: empty, ..Slot::default() });
        slots[n].consume(&mut client, n);
    }
    for (n, step) in steps {
        match step {
            Step::Insert(new) => {
                let values = Vec::from_iter(new.iter().map(|row| format!("{row:?}"))).join(", ");
                slots[n].change(
                    &mut client,
                    &format!("INSERT INTO t{n} VALUES {values}"),
                    |rows| rows.extend(new),
                );
            }
            Step::Update { k } => slots[n].change(
                &mut client,
                &format!("UPDATE t{n} SET v = 2 - v WHERE k = {k}"),
                |rows| {
                    rows.iter_mut().filter(|row| row.0 == k).for_each(|row| row.1 = 2 - row.1);
                },
            ),
            Step::Delete { k } => {
                slots[n].change(&mut client, &format!("DELETE FROM t{n} WHERE k = {k}"), |rows| {
                    rows.retain(|row| row.0 != k)
                })
            }
            Step::Refresh => slots[n].refresh(&mut client, n),
            Step::Clone { from, version } => {
                let Some((time, rows)) =
                    slots[from].table.as_ref().map(|table| version.get(&table.0).clone())
                else {
                    continue;
                };
                let (point, rows) = if client.now() - time < RETENTION {
                    (at(time), rows)
                } else {
                    (String::new(), slots[from].table.as_ref().unwrap().rows())
                };
                client
                    .run(&format!("CREATE OR REPLACE TRANSIENT TABLE t{n} CLONE t{from} {point}"));
                let table = Table(vec![(client.now(), rows)]);
                slots[n].replace(&mut client, Some(table));
            }
            Step::Drop => {
                client.run(&format!("DROP TABLE IF EXISTS t{n}"));
                slots[n].replace(&mut client, None);
            }
            Step::Undrop => {
                let (now, Slot { table, dropped, .. }) = (client.now(), &mut slots[n]);
                let restored =
                    dropped.pop_if(|(time, _)| table.is_none() && now - *time < RETENTION);
                assert_eq!(
                    client.attempt(&format!("UNDROP TABLE t{n}")).is_ok(),
                    restored.is_some()
                );
                *table = restored.map(|(_, table)| table).or(table.take());
            }
            Step::Consume => slots[n].consume(&mut client, n),
            Step::Wait { hours } => {
                client.run(&format!("CALL SYSTEM$WAIT({hours}, 'HOURS')"));
                slots.iter().enumerate().for_each(|(n, slot)| slot.verify(&mut client, n));
            }
            Step::CleanUp => drop(client.run("CALL SYSTEM$CLEAN_UP()")),
            Step::Reopen => {
                client = client.reopened(folder.path());
                client.run("USE SCHEMA s");
            }
        }
    }
    for (n, slot) in slots.iter_mut().enumerate() {
        slot.refresh(&mut client, n);
        slot.consume(&mut client, n);
        slot.verify(&mut client, n);
    }
    client.run("DROP SCHEMA s");
    client.run("CALL SYSTEM$WAIT(9, 'DAYS')");
    assert_eq!(
        client.run("CALL SYSTEM$CHECK_STORE()"),
        [r#"{"segments":0,"bytes":0,"damage":[]}"#]
    );
    assert_eq!(folder.path().join("segments").read_dir().unwrap().count(), 0);
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => vec((0..4_i64, 0..3_i64), 1..6).prop_map(Step::Insert),
        5 => (0..4_i64).prop_map(|k| Step::Update { k }),
        3 => (0..4_i64).prop_map(|k| Step::Delete { k }),
        4 => Just(Step::Refresh),
        2 => (0..SLOTS, any::<Index>()).prop_map(|(from, version)| Step::Clone { from, version }),
        1 => Just(Step::Drop),
        2 => Just(Step::Undrop),
        3 => Just(Step::Consume),
        6 => select(&[0, 5, 5, 10, 15, 25, 200][..]).prop_map(|hours| Step::Wait { hours }),
        2 => select(&[Step::CleanUp, Step::Reopen][..]),
    ]
}

#[test]
fn every_retained_version_equals_the_model() {
    with_stack(|| {
        let outcome = runner("history", cases()).run(&vec((0..SLOTS, step()), 20..80), |steps| {
            check(steps);
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{failure}"));
    });
}
