//! What an account has been doing, from its histories. Forecasts and advice both start here.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use freshet_base::{Name, ObjectId, ObjectKind, QualifiedName, QueryId, Result, Timestamp, days};
use freshet_catalog::{
    Action, Event, FileLoad, Footprint, HistoryFilter, Outcome, QueryRecord, RefreshRecord,
    TaskRun, Trigger,
};
use freshet_cost::{DAY, Meter, SHORTEST_RUN, Stored};

use super::storage::by_account;
use crate::environment::View;
use crate::history::metrics::measure;

const LONGEST_WINDOW: Duration = days(7);
const MINUTE: Duration = Duration::from_secs(60);

/// Each list has the last week, oldest first.
pub struct Observed {
    pub meter: Meter,
    /// What is taken to repeat. It ends at the present.
    pub window: Range<Timestamp>,
    /// What came before this is not, even if the window reaches further back.
    pub settled_at: Timestamp,
    /// Those that cost something.
    pub statements: Vec<SeenStatement>,
    /// Those that succeeded, after the first.
    pub refreshes: HashMap<ObjectId, Vec<SeenRefresh>>,
    /// `None` for a run that was skipped.
    pub task_runs: HashMap<QualifiedName, Vec<(Timestamp, Option<QueryId>)>>,
    pub pipe_loads: Vec<FileLoad>,
    /// For one day, as is the next. Each with its active bytes.
    pub tables: HashMap<ObjectId, (Stored, u64)>,
    pub stored: Stored,
}

pub struct SeenStatement {
    pub id: QueryId,
    pub at: Timestamp,
    pub warehouse: Option<Name>,
    pub duration: Duration,
    pub footprint: Footprint,
}

pub struct SeenRefresh {
    pub at: Timestamp,
    pub action: Action,
    pub duration: Duration,
    pub changed_rows: u64,
    pub reinit_reason: Option<String>,
}

impl Observed {
    pub fn of(view: &View) -> Result<Self> {
        let (objects, account, census) = (
            &view.resolver.objects,
            view.resolver.principal.account,
            view.store.catalog().census()?,
        );
        let mut meter = view.session.services.warehouses.read(Meter::clone);
        meter.abandon_statements();
        let tables =
            objects.of_kind(ObjectKind::DynamicTable).filter(|it| objects.is_inside(it, account));
        let began =
            tables.map(|it| it.created_at).min().unwrap_or(objects.require(account)?.created_at);
        let (window, settled_at) = window(began, meter.now());
        let rows = measure(view.store, &census, view.at)?;

        let (mut refreshes, mut task_runs) =
            (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (table, refresh) in last_week(view, seen_refresh)? {
            refreshes.entry(table).or_default().push(refresh);
        }
        for (name, run) in last_week(view, |it: &TaskRun| {
            Some((it.name.clone(), (it.scheduled_at, it.query_id)))
                .filter(|_| !it.manual && it.account == account)
        })? {
            task_runs.entry(name).or_default().push(run);
        }
        Ok(Self {
            meter,
            window,
            settled_at,
            statements: last_week(view, |it: &QueryRecord| {
                seen_statement(it).filter(|_| it.account == account)
            })?,
            refreshes,
            task_runs,
            pipe_loads: last_week(view, |it: &FileLoad| {
                (it.pipe.is_some()
                    && census.get(it.table).is_some_and(|it| objects.is_inside(it, account)))
                .then(|| it.clone())
            })?,
            tables: rows.iter().map(|it| (it.table.id, (it.stored(), it.active_bytes()))).collect(),
            stored: by_account(view.store, &census, &rows).remove(&account).unwrap_or_default(),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.window.end
    }

    pub fn repeats(&self, at: Timestamp) -> bool {
        self.window.start.max(self.settled_at) < at && at <= self.window.end
    }

    /// The refreshes of `table` that did work.
    pub fn work(&self, table: ObjectId) -> impl Iterator<Item = &SeenRefresh> {
        self.refreshes.get(&table).into_iter().flatten().filter(|it| it.action != Action::NoData)
    }
}

/// Whole days if there are any, so that a daily pattern repeats. The first minute of a pipeline
/// is its setting up, and is left out once there is enough else.
fn window(began: Timestamp, now: Timestamp) -> (Range<Timestamp>, Timestamp) {
    let age = now.since(began);
    let settled_at = if age >= MINUTE * 10 { began + MINUTE } else { began };
    let whole_days = DAY * (age.min(LONGEST_WINDOW).as_secs() / DAY.as_secs()) as u32;
    (now - if age >= DAY { whole_days } else { now.since(settled_at).max(MINUTE) }..now, settled_at)
}

/// Oldest first.
fn last_week<E: Event, T>(view: &View, see: impl Fn(&E) -> Option<T>) -> Result<Vec<T>> {
    let (filter, mut seen) =
        (HistoryFilter { from: view.at - LONGEST_WINDOW, ..HistoryFilter::default() }, Vec::new());
    view.store.catalog().history(&filter, |event| {
        seen.extend(see(event));
        false
    })?;
    seen.reverse();
    Ok(seen)
}

fn seen_statement(query: &QueryRecord) -> Option<SeenStatement> {
    let (footprint, elapsed) =
        (&query.footprint, query.ended_at?.since(query.started_at).saturating_sub(query.queued));
    (footprint.cloud.0 > 0 || footprint.by_task || !footprint.refreshed.is_empty()).then(|| {
        SeenStatement {
            id: query.id,
            at: query.started_at,
            warehouse: footprint.busy.and(query.warehouse.clone()).map(|(name, _)| name),
            duration: footprint.busy.unwrap_or(elapsed).max(SHORTEST_RUN),
            footprint: footprint.clone(),
        }
    })
}

fn seen_refresh(record: &RefreshRecord) -> Option<(ObjectId, SeenRefresh)> {
    let Outcome::Succeeded(counts) = record.outcome else { return None };
    let refresh = SeenRefresh {
        at: record.data_timestamp,
        action: record.action,
        duration: record.ended_at.since(record.started_at),
        changed_rows: counts.inserted_rows + counts.deleted_rows,
        reinit_reason: record.reinit_reason.clone(),
    };
    (record.trigger != Trigger::Creation && record.previous_data_timestamp.is_some())
        .then_some((record.table, refresh))
}
