//! An UPDATE that joins nothing reads only the columns that it needs. The others follow afterwards, a
//! row group at a time: as their bytes if every row of the group has changed, and by position if not.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use freshet_base::{Error, Result};
use freshet_catalog::TableColumn;
use freshet_execute::{BATCH_BYTES, Sink, plan};
use freshet_segment::{Layout, SegmentKind};
use freshet_types::batch_bytes;
use parking_lot::Mutex;

use crate::scan::Morsel;
use crate::sinks::check_not_null;
use crate::{Deleter, Edit, Store, TableWriter, Version, layout_of};

/// New values that take more are written before their row group is complete.
const MAX_PENDING_BYTES: usize = 8 * BATCH_BYTES;

/// Copying is all writing, and a file takes one write at a time.
const FILES_AT_ONCE: usize = 4;

/// A sink for the new values of some columns, each row followed by its locator.
pub struct Patcher<'a> {
    version: Arc<Version>,
    /// The table's columns and then the row id.
    layout: Layout,
    /// The places of the columns that change, and those columns.
    changed: &'a [usize],
    changed_columns: Vec<TableColumn>,
    /// The first takes all rows that are not in whole row groups.
    writers: [TableWriter; FILES_AT_ONCE],
    old: Deleter,
    /// For each partition, the row group that it has got to.
    pending: Mutex<HashMap<usize, Patch>>,
}

/// New values for rows of one row group.
struct Patch {
    group: Morsel,
    /// From the start of the group.
    rows: Vec<u32>,
    values: Vec<RecordBatch>,
    bytes: usize,
}

impl<'a> Patcher<'a> {
    /// The input for a patcher, from that for an [`crate::Updater`]. `None` unless the rows come in the
    /// order of the table.
    pub fn input(update: &LogicalPlan, changed: &[usize]) -> Result<Option<LogicalPlan>> {
        use LogicalPlan::{Filter, Projection, TableScan};
        if update.exists(|node| Ok(!matches!(node, Filter(_) | Projection(_) | TableScan(_))))? {
            return Ok(None);
        }
        let all = plan::columns_of(update);
        let kept = changed.iter().map(|&place| &all[place]).chain(all.last());
        plan::project(update.clone(), kept.cloned()).map(Some)
    }

    pub fn new(
        store: &Store,
        columns: &[TableColumn],
        version: &Arc<Version>,
        changed: &'a [usize],
    ) -> Self {
        let layout = layout_of(columns);
        Self {
            version: version.clone(),
            changed,
            changed_columns: changed.iter().map(|&place| columns[place].clone()).collect(),
            writers: std::array::from_fn(|_| store.writer(&layout)),
            layout: layout.with_row_id(),
            old: Deleter::new(version.clone()),
            pending: Mutex::default(),
        }
    }

    pub fn finish(self) -> Result<Edit> {
        let mut last = Vec::from_iter(std::mem::take(&mut *self.pending.lock()));
        last.sort_by_key(|(partition, _)| *partition);
        last.into_iter().try_for_each(|(partition, patch)| self.write(partition, patch))?;
        let mut edit = self.old.finish();
        for writer in self.writers {
            edit.extend(writer.finish()?);
        }
        Ok(edit)
    }

    fn write(&self, partition: usize, Patch { group, rows, values, .. }: Patch) -> Result<()> {
        let mut columns = vec![Vec::new(); self.layout.ids().len()];
        for (given, &place) in self.changed.iter().enumerate() {
            columns[place] = values.iter().map(|batch| batch.column(given).clone()).collect();
        }
        let segment = &group.part.segment;
        if segment.home == SegmentKind::File && rows.len() == group.positions.len() {
            return self.writers[partition % FILES_AT_ONCE].rewrite_group(
                segment,
                group.group,
                columns,
            );
        }
        let whole = |pieces: &Vec<ArrayRef>| {
            (!pieces.is_empty()).then(|| concat(&Vec::from_iter(pieces.iter().map(AsRef::as_ref))))
        };
        let columns = columns.iter().map(|pieces| whole(pieces).transpose());
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let others = Vec::from_iter((0..columns.len()).filter(|&place| columns[place].is_none()));
        let (others, mut rows) =
            group.fetch(&self.layout.project(&others), UInt32Array::from(rows))?;
        let mut done = 0;
        while let Some(batch) = others.take(&mut rows)? {
            let mut others = batch.columns().iter().cloned();
            let column = |new: &Option<ArrayRef>| match new {
                Some(values) => Some(values.slice(done, batch.num_rows())),
                None => others.next(),
            };
            let mut row = Vec::from_iter(columns.iter().filter_map(column));
            let row_ids = row.pop().ok_or_else(|| Error::internal("a row has no id"))?;
            self.writers[0].rewrite(&row, row_ids)?;
            done += batch.num_rows();
        }
        Ok(())
    }
}

impl Patch {
    /// Whether the row with `locator` is in this group, after those that it has.
    fn takes(&self, locator: i64) -> bool {
        let after = self.group.positions.start + self.rows.last().map_or(0, |last| last + 1);
        (locator >> 32) as usize == self.group.place
            && (after..self.group.positions.end).contains(&(locator as u32))
    }
}

impl Sink for Patcher<'_> {
    fn accept(&self, partition: usize, batch: RecordBatch) -> Result<()> {
        check_not_null(&self.changed_columns, batch.columns())?;
        let locators = batch.column(self.changed.len()).as_primitive::<Int64Type>().values();
        let (mut pending, mut done) = (self.pending.lock().remove(&partition), 0);
        while let Some(&first) = locators.get(done) {
            let is_over =
                |patch: &mut Patch| !patch.takes(first) || patch.bytes > MAX_PENDING_BYTES;
            pending.take_if(is_over).map(|patch| self.write(partition, patch)).transpose()?;
            let patch = match &mut pending {
                Some(patch) => patch,
                none => {
                    let group = Morsel::of(&self.version, first)?;
                    none.insert(Patch { group, rows: Vec::new(), values: Vec::new(), bytes: 0 })
                }
            };
            let start = done;
            while let Some(&locator) = locators.get(done).filter(|&&next| patch.takes(next)) {
                patch.rows.push(locator as u32 - patch.group.positions.start);
                done += 1;
            }
            patch.bytes += batch_bytes(patch.values.push_mut(batch.slice(start, done - start)));
        }
        self.pending.lock().extend(pending.map(|patch| (partition, patch)));
        self.old.accept(partition, batch)
    }
}
