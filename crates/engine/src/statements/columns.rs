//! The changes that ALTER makes to columns.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use freshet_base::{Code, Error, Name, Result};
use freshet_catalog::{ColumnDefault, Object, TableColumn};
use freshet_execute::{Sink, plan};
use freshet_storage::{TableScan, backfill_of, check_not_null, layout_of};
use freshet_syntax::{ColumnChange, ColumnSpec};

use super::tables::typed;
use crate::Session;

impl Session {
    pub(super) fn add_column(&self, object: &mut Object, spec: &ColumnSpec) -> Result<()> {
        let has_rows = self.services.store.latest(object.id)?.rows() > 0;
        let column = object.as_table_mut()?.add_column(&typed(spec)?)?;
        self.configure(column, spec)?;
        self.set_tags(&mut column.tags, &spec.tags)?;
        let refuse = |why: &str| {
            Err(Error::compilation(
                Code::INVALID_VALUE,
                format!("Cannot add column {}: {why}.", spec.name),
            ))
        };
        match &column.default {
            Some(ColumnDefault::Expression(text)) => match self.evaluate_default(column, text)? {
                (constant, true) if constant.value.is_null(0) => {}
                (constant, true) => column.backfill = backfill_of(constant.value)?,
                (_, false) => return refuse("its default must be constant"),
            },
            Some(_) if has_rows => {
                return refuse("a sequence cannot number the rows that the table has");
            }
            _ => {}
        }
        if column.not_null && column.backfill.is_none() && has_rows {
            return refuse("a NOT NULL column needs a default unless the table is empty");
        }
        spec.mask.iter().try_for_each(|on| self.mask(object, &spec.name, Some(on), false))
    }

    pub(super) fn change_column(
        &self,
        object: &mut Object,
        name: &Name,
        change: &ColumnChange,
    ) -> Result<()> {
        if !matches!(
            change,
            ColumnChange::Comment(_) | ColumnChange::Tags(_) | ColumnChange::Mask { .. }
        ) {
            object.as_table_mut()?;
        }
        match change {
            ColumnChange::Comment(comment) => object.column_mut(name)?.comment = comment.clone(),
            ColumnChange::Tags(tags) => self.set_tags(&mut object.column_mut(name)?.tags, tags)?,
            ColumnChange::Mask { on, force } => self.mask(object, name, on.as_ref(), *force)?,
            ColumnChange::Rename(to) => object.as_table_mut()?.rename_column(name, to)?,
            ColumnChange::Widen(sql_type) => object.column_mut(name)?.widen(*sql_type)?,
            ColumnChange::Default(spec) => {
                let column = object.column_mut(name)?;
                column.default =
                    spec.as_ref().map(|spec| self.column_default(column, spec)).transpose()?;
            }
            ColumnChange::NotNull(not_null) => {
                let version = self.services.store.latest(object.id)?;
                let column = object.column_mut(name)?;
                column.not_null = *not_null;
                if *not_null {
                    let layout = layout_of(std::slice::from_ref(column));
                    let values = plan::scan("column", Arc::new(TableScan::new(version, layout)))?;
                    self.executor.run(values, || NoNulls(column))?;
                }
            }
        }
        Ok(())
    }
}

/// Takes the values of one column.
struct NoNulls<'a>(&'a TableColumn);

impl Sink for NoNulls<'_> {
    fn accept(&self, _: usize, batch: RecordBatch) -> Result<()> {
        check_not_null(std::slice::from_ref(self.0), batch.columns())
    }
}
