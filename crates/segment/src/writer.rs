//! Batches to segments. Any number of threads may write at once, and each encodes its own row
//! groups. With one thread, rows keep their order.

use std::mem;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use freshet_base::{Error, Result};
use freshet_types::{KeyHash, batch_bytes, batch_of, hash_rows};
use parking_lot::Mutex;

use crate::parquet::{EncodedGroup, FileWriter, GroupColumn};
use crate::{Layout, Segment, SegmentFolder};

/// With wide rows, these are reached before the limits in rows.
const MAX_INLINE_BYTES: usize = 2 << 20;
const MAX_GROUP_BYTES: usize = 32 << 20;

/// Dropping it unfinished leaves nothing behind.
pub struct SegmentWriter {
    folder: Arc<SegmentFolder>,
    layout: Layout,
    /// The places of the columns of an index to build for each file.
    key: Option<Vec<usize>>,
    group: Mutex<PendingGroup>,
    output: Mutex<OpenOutput>,
}

#[derive(Default)]
struct PendingGroup {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

#[derive(Default)]
struct OpenOutput {
    file: Option<FileWriter>,
    /// For each row group of the file, the hashes of its keys.
    hashes: Vec<Vec<KeyHash>>,
    finished: Vec<Arc<Segment>>,
}

impl SegmentWriter {
    pub fn new(folder: Arc<SegmentFolder>, layout: Layout) -> Self {
        Self { folder, layout, key: None, group: Mutex::default(), output: Mutex::default() }
    }

    /// Also builds the index on the columns at `key`, which saves reading them back.
    pub fn indexing(self, key: Vec<usize>) -> Self {
        Self { key: Some(key), ..self }
    }

    pub fn folder(&self) -> &Arc<SegmentFolder> {
        &self.folder
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// `columns` are those of the layout.
    pub fn write(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<()> {
        let batch = batch_of(self.layout.schema().clone(), columns, rows)?;
        let (limit, mut written) = (self.folder.sizes.group_rows, 0);
        while written < rows {
            let mut group = self.group.lock();
            let slice = batch.slice(written, (limit - group.rows).min(rows - written));
            written += slice.num_rows();
            group.rows += slice.num_rows();
            group.bytes += batch_bytes(&slice);
            group.batches.push(slice);
            if group.rows == limit || group.bytes >= MAX_GROUP_BYTES {
                let full = mem::take(&mut *group);
                drop(group);
                self.append(&full)?;
            }
        }
        Ok(())
    }

    /// The segments, in the order written. Files are durable when this returns.
    pub fn finish(self) -> Result<Vec<Arc<Segment>>> {
        let rest = mem::take(&mut *self.group.lock());
        let small = rest.rows <= self.folder.sizes.inline_rows && rest.bytes <= MAX_INLINE_BYTES;
        if rest.rows > 0 {
            if small && self.output.lock().file.is_none() {
                let batch = concat_batches(self.layout.schema(), &rest.batches)?;
                let segment = Segment::new_inline(&self.folder, &self.layout, batch)?;
                self.output.lock().finished.push(segment);
            } else {
                self.append(&rest)?;
            }
        }
        let mut output = self.output.lock();
        self.close_file(&mut output)?;
        Ok(mem::take(&mut output.finished))
    }

    /// Writes one whole row group of `source` again, with new values for the columns that `changed` has
    /// any for. The others are copied without decoding them, unless they are held in an older form.
    pub fn rewrite_group(
        &self,
        source: &Segment,
        group: usize,
        changed: Vec<Vec<ArrayRef>>,
    ) -> Result<()> {
        let column = |(index, values): (usize, Vec<ArrayRef>)| match values.is_empty() {
            true => source.copy(group, &self.layout, index),
            false => Ok(GroupColumn::Values(values)),
        };
        let columns = changed.into_iter().enumerate().map(column).collect::<Result<_>>()?;
        self.append_columns(columns, source.groups()?[group].len(), None)
    }

    fn append(&self, group: &PendingGroup) -> Result<()> {
        let pieces =
            |place| group.batches.iter().map(|batch| batch.column(place).clone()).collect();
        let columns = (0..self.layout.ids().len()).map(pieces).map(GroupColumn::Values);
        let hashes = |key: &Vec<usize>| {
            let mut hashes = Vec::with_capacity(group.rows);
            for batch in &group.batches {
                hashes.extend(hash_rows(batch, key)?);
            }
            Ok::<_, Error>(hashes)
        };
        self.append_columns(
            columns.collect(),
            group.rows,
            self.key.as_ref().map(hashes).transpose()?,
        )
    }

    fn append_columns(
        &self,
        columns: Vec<GroupColumn>,
        rows: usize,
        hashes: Option<Vec<KeyHash>>,
    ) -> Result<()> {
        let encoded = EncodedGroup::new(&self.layout, columns, rows)?;
        let mut output = self.output.lock();
        let file = match &mut output.file {
            Some(file) => file,
            none => none.insert(FileWriter::new(self.folder.partial_file()?, &self.layout)?),
        };
        file.append(encoded)?;
        let is_full = file.rows >= self.folder.sizes.segment_rows;
        output.hashes.extend(hashes);
        if is_full {
            self.close_file(&mut output)?;
        }
        Ok(())
    }

    fn close_file(&self, output: &mut OpenOutput) -> Result<()> {
        if let Some(writer) = output.file.take() {
            let rows = writer.rows as u32;
            let (file, checksums) = writer.finish()?;
            let segment = Segment::new_file(&self.folder, file, checksums, rows)?;
            let hashes = mem::take(&mut output.hashes);
            if let Some(key) = &self.key
                && hashes.len() == segment.groups()?.len()
            {
                segment.index_by(&self.layout.project(key), hashes)?;
            }
            output.finished.push(segment);
        }
        Ok(())
    }
}
