//! SNOWFLAKE.ACCOUNT_USAGE.TABLE_STORAGE_METRICS. Each byte of a segment is counted once, for the
//! table that wrote it. A segment's bytes are shared out evenly among its rows.

use std::collections::{BTreeMap, HashMap};

use freshet_base::{ArchiveTier, ObjectId, Result, SegmentId, Timestamp};
use freshet_catalog::{Census, Lifetime, Object, Reach, Retention, SegmentUse};
use freshet_cost::Stored;
use freshet_storage::Store;

use crate::QueryResult;
use crate::environment::View;
use crate::result::Report;

#[derive(Default)]
struct Bytes {
    active: u64,
    time_travel: u64,
    failsafe: u64,
    for_clones: u64,
    archive: u64,
}

pub struct Row<'a> {
    pub table: &'a Object,
    retention: Retention,
    dropped_at: Option<Timestamp>,
    bytes: Bytes,
}

impl Row<'_> {
    pub fn active_bytes(&self) -> u64 {
        self.bytes.active
    }

    /// For one day.
    pub fn stored(&self) -> Stored {
        let Bytes { active, time_travel, failsafe, for_clones, archive } = self.bytes;
        let is_cold =
            self.table.lifecycle().is_some_and(|it| it.rule.tier == Some(ArchiveTier::Cold));
        let [cool_archive, cold_archive] =
            if is_cold { [0.0, archive as f64] } else { [archive as f64, 0.0] };
        let (tables, failsafe) = ((active + time_travel + for_clones) as f64, failsafe as f64);
        Stored { tables, failsafe, cool_archive, cold_archive, ..Stored::default() }
    }

    /// Where rows that were deleted `at` count. `None` if they only wait for clean-up.
    fn stage(&mut self, at: Timestamp, now: Timestamp) -> Option<&mut u64> {
        let within = |reach| now < at + self.retention.length(reach);
        match (within(Reach::TimeTravel), within(Reach::Failsafe)) {
            (true, _) => Some(&mut self.bytes.time_travel),
            (_, true) => Some(&mut self.bytes.failsafe),
            _ => None,
        }
    }

    /// Returns what it has no use for.
    fn count(&mut self, used: &SegmentUse, now: Timestamp) -> u64 {
        let mut rest = used.segment.bytes;
        for &(at, rows) in &used.deletions {
            let share = (used.segment.bytes * rows).div_ceil(used.segment.rows.into()).min(rest);
            if let Some(stage) = self.stage(at, now) {
                *stage += share;
                rest -= share;
            }
        }
        let stage = match self.dropped_at {
            _ if !used.is_live => None,
            Some(at) => self.stage(at, now),
            None => Some(&mut self.bytes.active),
        };
        stage.map_or(rest, |stage| {
            *stage += rest;
            0
        })
    }
}

pub fn table_storage_metrics(view: &View) -> Result<QueryResult> {
    let census = view.store.catalog().census()?;
    let mut rows = measure(view.store, &census, view.at)?;
    rows.retain(|row| census.entity(row.table).account == view.resolver.principal.account);
    report(&census, &rows, view.at)
}

/// The bytes that there are now, by the stage in which they are at `now`.
pub fn measure<'a>(store: &Store, census: &'a Census, now: Timestamp) -> Result<Vec<Row<'a>>> {
    let (mut rows, mut owners) = (BTreeMap::new(), HashMap::new());
    for table in census.iter().filter(|it| it.kind().stores_rows()) {
        let Some(retention) = census.retention(table) else { continue };
        let dropped_at = census.dropped.get(&table.id).map(|it| it.at);
        rows.insert(table.id, Row { table, retention, dropped_at, bytes: Bytes::default() });
        owners.extend(store.ids_of(table).into_iter().map(|id| (id, table.id)));
    }
    let mut segments = BTreeMap::<SegmentId, Vec<SegmentUse>>::new();
    for &id in owners.keys() {
        store
            .catalog()
            .segment_uses(id)?
            .into_iter()
            .for_each(|used| segments.entry(used.segment.id).or_default().push(used));
    }
    for uses in segments.values() {
        let Some(oldest) = uses.iter().min_by_key(|used| used.table) else { continue };
        let charged =
            Some(oldest.written_by).filter(|id| owners.contains_key(id)).unwrap_or(oldest.table);
        let Some(row) = owners.get(&charged).and_then(|owner| rows.get_mut(owner)) else {
            continue;
        };
        let unused = match uses.iter().find(|used| used.table == charged) {
            Some(used) if charged == row.table.id => row.count(used, now),
            // Helper tables and archives have no past.
            Some(used)
                if used.is_live && row.table.lifecycle().is_some_and(|it| it.id == charged) =>
            {
                row.bytes.archive += used.segment.bytes;
                0
            }
            Some(used) if used.is_live => {
                row.count(&SegmentUse { deletions: Vec::new(), ..*used }, now)
            }
            _ => oldest.segment.bytes,
        };
        row.bytes.for_clones +=
            if uses.iter().any(|used| used.table != charged) { unused } else { 0 };
    }
    Ok(rows.into_values().collect())
}

fn report(census: &Census, rows: &[Row], now: Timestamp) -> Result<QueryResult> {
    let schema = |row: &Row| census.get(row.table.parent?);
    let database = |row: &Row| census.get(schema(row)?.parent?);
    let dropped_at = |id: ObjectId| Some(census.dropped.get(&id)?.at);
    let mut report = Report::on(rows)
        .integer("ID", |it| Some(it.table.id.0))
        .text("TABLE_NAME", |it| Some(it.table.name.as_str()))
        .integer("TABLE_SCHEMA_ID", |it| Some(schema(it)?.id.0))
        .text("TABLE_SCHEMA", |it| Some(schema(it)?.name.as_str()))
        .integer("TABLE_CATALOG_ID", |it| Some(database(it)?.id.0))
        .text("TABLE_CATALOG", |it| Some(database(it)?.name.as_str()))
        .integer("CLONE_GROUP_ID", |it| Some(it.table.clone_group.unwrap_or(it.table.id).0))
        .flag("IS_TRANSIENT", ["NO", "YES"], |it| it.table.lifetime == Lifetime::Permanent)
        .count("ACTIVE_BYTES", |it| Some(it.bytes.active))
        .count("TIME_TRAVEL_BYTES", |it| Some(it.bytes.time_travel))
        .count("FAILSAFE_BYTES", |it| Some(it.bytes.failsafe))
        .count("RETAINED_FOR_CLONE_BYTES", |it| Some(it.bytes.for_clones))
        .boolean("DELETED", |it| Some(it.dropped_at.is_some()))
        .time("TABLE_CREATED", |it| Some(it.table.created_at))
        .time("TABLE_DROPPED", |it| it.dropped_at)
        .time("TABLE_ENTERED_FAILSAFE", |it| {
            Some(it.dropped_at? + it.retention.length(Reach::TimeTravel))
                .filter(|&at| at <= now && it.table.lifetime == Lifetime::Permanent)
        })
        .time("SCHEMA_CREATED", |it| Some(schema(it)?.created_at))
        .time("SCHEMA_DROPPED", |it| dropped_at(schema(it)?.id))
        .time("CATALOG_CREATED", |it| Some(database(it)?.created_at))
        .time("CATALOG_DROPPED", |it| dropped_at(database(it)?.id))
        .text("COMMENT", |it| it.table.comment.as_ref())
        .integer("INSTANCE_ID", |_| None);
    for tier in [ArchiveTier::Cool, ArchiveTier::Cold] {
        let is_its = |row: &Row| {
            row.table
                .lifecycle()
                .is_some_and(|it| it.rule.tier.unwrap_or(ArchiveTier::Cool) == tier)
        };
        report = report.count(&format!("ARCHIVE_STORAGE_{tier}_ACTIVE_BYTES"), |it| {
            Some(if is_its(it) { it.bytes.archive } else { 0 })
        });
        for stage in ["TIME_TRAVEL", "FAILSAFE", "EARLY_DELETION_PENALTY"] {
            report = report.count(&format!("ARCHIVE_STORAGE_{tier}_{stage}_BYTES"), |_| Some(0));
        }
    }
    report.finish()
}
