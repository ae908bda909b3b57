//! The table functions of INFORMATION_SCHEMA that tell what has run, and how fresh tables are.

mod arguments;
mod graph;
mod lags;
mod loads;
mod queries;
mod refreshes;
mod tags;
mod tasks;

use std::cmp::Reverse;

use arguments::Arguments;
use freshet_base::{QualifiedName, Result};
use freshet_catalog::{Event, HistoryFilter};
use freshet_dialect::Argument;
use queries::By;
pub use queries::all_queries;
pub use refreshes::all_refreshes;

use crate::QueryResult;
use crate::environment::View;
use crate::result::Report;

pub struct Monitor {
    name: &'static str,
    /// In the order in which they are taken without their names.
    parameters: &'static [&'static str],
    read: fn(&View, &Arguments) -> Result<QueryResult>,
}

const MONITORS: &[Monitor] = &[
    refreshes::MONITOR,
    graph::MONITOR,
    lags::MONITOR,
    By::ANYONE,
    By::SESSION,
    By::USER,
    By::WAREHOUSE,
    tasks::MONITOR,
    loads::MONITOR,
    tags::MONITOR,
];

impl Monitor {
    pub fn named(name: &str) -> Option<&'static Self> {
        MONITORS.iter().find(|monitor| monitor.name == name)
    }

    pub fn call(&self, view: &View, arguments: Vec<Argument>) -> Result<QueryResult> {
        (self.read)(view, &Arguments::new(self, view, arguments)?)
    }
}

/// The latest events, stored or `unfinished`, that pass `filter` and `keep`. Newest first.
///
/// The caller lists `unfinished` beforehand, so that one which ends meanwhile is not missed.
fn latest<E: Event>(
    view: &View,
    filter: &HistoryFilter,
    mut unfinished: Vec<E>,
    keep: impl Fn(&E) -> bool,
    same: impl Fn(&E, &E) -> bool,
) -> Result<Vec<E>> {
    let stored = view.store.catalog().history(filter, &keep)?;
    unfinished
        .retain(|it| filter.accepts(it) && keep(it) && !stored.iter().any(|ended| same(it, ended)));
    let mut events = Vec::from_iter(unfinished.into_iter().chain(stored));
    events.sort_by_key(|event| Reverse(event.at()));
    events.truncate(filter.limit);
    Ok(events)
}

/// Begins a report with NAME, SCHEMA_NAME and DATABASE_NAME.
fn named<'a, T>(rows: &'a [T], name: impl Fn(&'a T) -> &'a QualifiedName) -> Report<'a, T> {
    Report::on(rows)
        .text("NAME", |row| Some(name(row).name.as_str()))
        .text("SCHEMA_NAME", |row| Some(name(row).schema.as_str()))
        .text("DATABASE_NAME", |row| Some(name(row).database.as_str()))
}

/// Snowflake writes an error's number with six digits.
fn error_code(number: u32) -> String {
    format!("{number:06}")
}
