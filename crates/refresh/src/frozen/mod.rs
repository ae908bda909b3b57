//! Frozen regions. After the first refresh, a table with one is
//!
//! ```text
//! the rows that it has and that match the predicate  +  the rows of its query that do not
//! ```
//!
//! The program knows nothing of this, and its helper tables follow the whole query. Both signs of
//! its change are filtered just before they are written. So a region can grow freely, and only one
//! that shrinks needs a rebuild. A row for which the predicate is NULL is not frozen.

mod implies;
mod rules;

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, LogicalPlan};
use freshet_base::{Code, Error, Result, Timestamp};
use freshet_catalog::DynamicTable;
use freshet_dialect::{BoundExpr, Context, Dependence};
use freshet_execute::{Executor, Predicate, plan};
use freshet_storage::{Edit, Layout, TableScan, Version, layout_of};
use freshet_syntax::parse_expr;
use freshet_types::{SqlType, Weighted, batch_of};
pub(crate) use rules::check_region;

use crate::bind_over_columns;

const CLAUSE: &str = "FROZEN WHERE";

/// The region of a table at one time.
pub struct Region {
    /// Over the fields of `layout`.
    predicate: Expr,
    layout: Layout,
    /// The places of the columns that the predicate reads.
    pub(crate) columns: Vec<usize>,
    pub(crate) reads_clock: bool,
    /// Over those columns alone.
    compiled: Predicate,
}

impl Region {
    pub fn of(table: &DynamicTable, now: Timestamp) -> Result<Option<Self>> {
        let Some(text) = &table.frozen_where else { return Ok(None) };
        let context = Context { now, time_zone: table.time_zone, ..Context::default() };
        let BoundExpr { expr: predicate, sql_type, dependences } =
            bind_over_columns(&parse_expr(text)?, &table.columns, &context, CLAUSE)?;
        if let Some((function, _)) = dependences.iter().find(|(_, on)| *on != Dependence::Clock) {
            return Err(barred(format!("call the non-deterministic function {function}")));
        }
        if sql_type != SqlType::Boolean {
            return Err(barred(format!("be of type {sql_type}. It takes a condition")));
        }
        let (layout, read) = (layout_of(&table.columns), predicate.column_refs());
        let is_read =
            |&place: &usize| read.iter().any(|it| it.name == *layout.schema().field(place).name());
        let columns: Vec<_> = (0..table.columns.len()).filter(is_read).collect();
        let schema = DFSchema::try_from(layout.project(&columns).schema().clone())?;
        let compiled = Predicate::compile([&predicate], &schema)?;
        Ok(Some(Self {
            predicate,
            layout,
            columns,
            reads_clock: !dependences.is_empty(),
            compiled,
        }))
    }

    /// Whether a stored row is frozen. Never NULL.
    pub fn flag(&self) -> Expr {
        self.predicate.clone().is_true()
    }

    /// Whether every row that could be in `other` is sure to be in this.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        implies::implies(&other.predicate, &self.predicate)
    }

    /// Whether all the rows that `edit` adds to `version` or deletes from it are frozen.
    pub fn contains(&self, version: &Version, edit: &Edit, chunk_rows: usize) -> Result<bool> {
        let (touched, layout) = (version.touched_by(edit), self.layout.project(&self.columns));
        let all_frozen = |rows: RecordBatch| {
            Ok(self.compiled.matches(&rows)?.count_set_bits() == rows.num_rows())
        };
        let mut verdicts = touched.deleted.read(&layout, chunk_rows, all_frozen)?;
        verdicts.extend(touched.inserted.read(&layout, chunk_rows, all_frozen)?);
        Ok(!verdicts.contains(&false))
    }

    /// `rows` have all the columns of the table.
    fn matches(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let read = self.columns.iter().map(|&place| rows.column(place).clone()).collect();
        let schema = self.layout.project(&self.columns).schema().clone();
        self.compiled.matches(&batch_of(schema, read, rows.num_rows())?)
    }

    pub(crate) fn active_part(&self, change: &Weighted) -> Result<Weighted> {
        let frozen = self.matches(&change.rows)?;
        change.select(|row, _| !frozen.value(row))
    }

    /// `rows` has the columns of the table.
    pub(crate) fn active_rows(&self, rows: LogicalPlan) -> Result<LogicalPlan> {
        let names =
            self.layout.schema().fields().iter().map(|field| Column::new_unqualified(field.name()));
        plan::filter(plan::rename(rows, names)?, Some(self.predicate.clone().is_not_true()))
    }

    pub(crate) fn delete_active(
        &self,
        version: &Arc<Version>,
        executor: &Executor,
    ) -> Result<Edit> {
        let scan = TableScan::new(version.clone(), self.layout.clone()).located();
        let rows = plan::scan("stored", Arc::new(scan))?;
        let locator = plan::columns_of(&rows).pop();
        let active = plan::filter(rows, Some(self.predicate.clone().is_not_true()))?;
        let mut edit = Edit::default();
        for batch in executor.collect(plan::project(active, locator)?)? {
            version
                .delete_located(batch.column(0).as_primitive::<Int64Type>().values(), &mut edit)?;
        }
        Ok(edit)
    }
}

fn barred(what: impl std::fmt::Display) -> Error {
    Error::compilation(Code::INVALID_VALUE, format!("{CLAUSE} cannot {what}."))
}
