//! Where the rows of a DML statement go.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::physical_plan::ExecutionPlan;
use freshet_base::{Code, Error, Result};
use freshet_catalog::TableColumn;
use freshet_execute::Sink;
use parking_lot::Mutex;

use crate::{Edit, Store, TableWriter, Version, layout_of};

/// Takes new rows.
pub struct Inserter<'a> {
    columns: &'a [TableColumn],
    writer: TableWriter,
}

impl<'a> Inserter<'a> {
    pub fn new(store: &Store, columns: &'a [TableColumn]) -> Self {
        Self { columns, writer: store.writer(&layout_of(columns)) }
    }

    pub fn finish(self) -> Result<Edit> {
        self.writer.finish()
    }
}

pub fn check_not_null(columns: &[TableColumn], values: &[ArrayRef]) -> Result<()> {
    let mut columns = columns.iter().zip(values);
    match columns.find(|(column, values)| column.not_null && values.null_count() > 0) {
        Some((column, _)) => {
            let message = format!("NULL result in a non-nullable column: {}", column.name);
            Err(Error::new(Code::NULL_NOT_ALLOWED, message))
        }
        None => Ok(()),
    }
}

impl Sink for Inserter<'_> {
    fn accept(&self, _: usize, batch: RecordBatch) -> Result<()> {
        check_not_null(self.columns, batch.columns())?;
        self.writer.insert(&batch)
    }

    fn delegate(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        machines: usize,
    ) -> Option<Arc<dyn ExecutionPlan>> {
        let checks_rows = self.columns.iter().any(|column| column.not_null);
        if checks_rows { None } else { self.writer.delegate(input, machines) }
    }

    fn accept_delegated(&self, batch: RecordBatch) -> Result<()> {
        self.writer.accept_delegated(batch)
    }
}

/// Takes rows that end in a locator, and deletes what that locates.
pub struct Deleter {
    version: Arc<Version>,
    edit: Mutex<Edit>,
}

impl Deleter {
    pub fn new(version: Arc<Version>) -> Self {
        Self { version, edit: Mutex::default() }
    }

    pub fn finish(self) -> Edit {
        self.edit.into_inner()
    }
}

impl Sink for Deleter {
    fn accept(&self, _: usize, batch: RecordBatch) -> Result<()> {
        let locators = batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>();
        self.version.delete_located(locators.values(), &mut self.edit.lock())
    }
}

/// Takes new rows, each followed by the row id and the locator of the one that it replaces.
pub struct Updater<'a> {
    pub new: Inserter<'a>,
    pub old: Deleter,
}

impl<'a> Updater<'a> {
    pub fn of(store: &Store, columns: &'a [TableColumn], version: &Arc<Version>) -> Self {
        Self { new: Inserter::new(store, columns), old: Deleter::new(version.clone()) }
    }

    pub fn finish(self) -> Result<Edit> {
        let mut edit = self.old.finish();
        edit.extend(self.new.finish()?);
        Ok(edit)
    }
}

impl Sink for Updater<'_> {
    fn accept(&self, partition: usize, batch: RecordBatch) -> Result<()> {
        let (values, hidden) = batch.columns().split_at(self.new.columns.len());
        check_not_null(self.new.columns, values)?;
        self.new.writer.rewrite(values, hidden[0].clone())?;
        self.old.accept(partition, batch)
    }
}
