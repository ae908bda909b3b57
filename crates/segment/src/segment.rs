use std::fs::{self, File};
use std::io::BufWriter;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::{fmt, mem};

use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, RecordBatch, TimestampMicrosecondArray, UInt32Array};
use datafusion::arrow::compute::{concat, take};
use freshet_base::{ColumnId, Error, Result, SegmentId, Timestamp};
use freshet_types::{KeyHash, batch_bytes, batch_of, hash_rows};
use parking_lot::Mutex;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use crate::block::Block;
use crate::index::{self, Index};
use crate::mapped::{Pages, map};
use crate::parquet::Footer;
use crate::{Layout, SegmentFolder, inline};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Inline,
    File,
}

/// Whether a column that has to be decoded is worth keeping as a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    Keep,
    Discard,
}

pub struct Segment {
    pub id: SegmentId,
    pub rows: u32,
    pub bytes: u64,
    pub home: Home,
    pub committed_at: OnceLock<Timestamp>,
    folder: Arc<SegmentFolder>,
    custody: Mutex<Custody>,
}

/// Until it is handed over for a commit, a segment holds its own contents and takes them with it.
enum Custody {
    OwnBytes(Bytes),
    OwnFiles(Vec<PathBuf>),
    HandedOver,
}

impl Segment {
    pub fn committed(
        folder: &Arc<SegmentFolder>,
        id: SegmentId,
        rows: u32,
        bytes: u64,
        home: Home,
    ) -> Arc<Self> {
        let custody = Mutex::new(Custody::HandedOver);
        let (committed_at, folder) = (OnceLock::new(), folder.clone());
        Arc::new(Self { id, rows, bytes, home, committed_at, folder, custody })
    }

    pub(crate) fn new_inline(
        folder: &Arc<SegmentFolder>,
        layout: &Layout,
        batch: RecordBatch,
    ) -> Result<Arc<Self>> {
        let (id, encoded) = (folder.source.new_id(), inline::encode(&batch)?);
        let segment = Self::committed(
            folder,
            id,
            batch.num_rows() as u32,
            encoded.len() as u64,
            Home::Inline,
        );
        *segment.custody.lock() = Custody::OwnBytes(encoded);
        // A slice would keep the whole of a larger buffer alive, so that is what it weighs.
        let weight = batch.get_array_memory_size();
        if weight <= 4 * batch_bytes(&batch) + 4096 {
            folder.caches.inline_rows.insert(id, (layout.clone(), batch), weight);
        }
        Ok(segment)
    }

    pub(crate) fn new_file(
        folder: &Arc<SegmentFolder>,
        file: NamedTempFile,
        rows: u32,
    ) -> Result<Arc<Self>> {
        let id = folder.source.new_id();
        let segment =
            Self::committed(folder, id, rows, file.as_file().metadata()?.len(), Home::File);
        *segment.custody.lock() = Custody::OwnFiles(vec![folder.data_path(id)]);
        folder.publish(file, &folder.data_path(id))?;
        Ok(segment)
    }

    /// Call this just before the commit that names the segment, which must store the bytes of an
    /// inline one. A commit that reports failure may still be on disk, so files stay from here on.
    pub fn hand_over(&self) -> Option<Bytes> {
        match mem::replace(&mut *self.custody.lock(), Custody::HandedOver) {
            Custody::OwnBytes(bytes) => Some(bytes),
            Custody::OwnFiles(_) | Custody::HandedOver => None,
        }
    }

    pub fn layout(&self) -> Result<Layout> {
        Ok(match self.home {
            Home::Inline => self.inline_rows()?.0.clone(),
            Home::File => self.footer()?.layout.clone(),
        })
    }

    /// The positions in each row group.
    pub fn groups(&self) -> Result<Vec<Range<u32>>> {
        let bounds = match self.home {
            Home::Inline => &vec![0, self.rows],
            Home::File => &self.footer()?.bounds,
        };
        Ok(bounds.windows(2).map(|pair| pair[0]..pair[1]).collect())
    }

    /// The column of `layout` at `index`, in one whole row group.
    pub fn read(
        &self,
        group: usize,
        layout: &Layout,
        index: usize,
        caching: Caching,
    ) -> Result<ArrayRef> {
        let column = layout.ids()[index];
        let stored = self.has(column)?.then(|| self.read_stored(group, column, caching));
        self.conform(layout, index, stored.transpose()?, self.groups()?[group].len())
    }

    /// The column of `layout` at `index`, at `positions`, which are ascending and not empty.
    pub fn fetch(&self, layout: &Layout, index: usize, positions: &[u32]) -> Result<ArrayRef> {
        let column = layout.ids()[index];
        let stored = self.has(column)?.then(|| self.fetch_stored(column, positions));
        self.conform(layout, index, stored.transpose()?, positions.len())
    }

    fn conform(
        &self,
        layout: &Layout,
        index: usize,
        stored: Option<ArrayRef>,
        rows: usize,
    ) -> Result<ArrayRef> {
        let own_time = || {
            let at =
                self.committed_at.get().filter(|_| layout.ids()[index] == ColumnId::ROW_TIME)?;
            let times = TimestampMicrosecondArray::from_value(at.0, rows);
            Some(Arc::new(times.with_data_type(layout.schema().field(index).data_type().clone()))
                as _)
        };
        layout.conform(index, stored.or_else(own_time), rows)
    }

    /// The least and the greatest value of the column of `layout` at `index` in one row group, if
    /// they are known without reading it.
    pub fn ends(&self, group: usize, layout: &Layout, index: usize) -> Result<Option<ArrayRef>> {
        let column = layout.ids()[index];
        if self.home == Home::Inline || !self.has(column)? {
            return Ok(None);
        }
        let ends = self.footer()?.ends(group, column)?;
        ends.map(|ends| layout.conform(index, Some(ends), 2)).transpose()
    }

    fn has(&self, column: ColumnId) -> Result<bool> {
        Ok(match self.home {
            Home::Inline => self.inline_rows()?.0.ids().contains(&column),
            Home::File => self.footer()?.layout.ids().contains(&column),
        })
    }

    fn read_stored(&self, group: usize, column: ColumnId, caching: Caching) -> Result<ArrayRef> {
        if self.home == Home::Inline {
            let (layout, batch) = &*self.inline_rows()?;
            return Ok(batch.column(layout.index_of(column)?).clone());
        }
        match self.folder.caches.blocks.get(&(self.id, group, column)) {
            Some(block) => block.read(),
            None => self.decode(group, column, caching),
        }
    }

    fn fetch_stored(&self, column: ColumnId, positions: &[u32]) -> Result<ArrayRef> {
        if positions.last().is_none_or(|&last| last >= self.rows) {
            return Err(Error::storage(format!(
                "segment {} lacks a row that is asked for",
                self.id.0
            )));
        }
        if self.home == Home::Inline {
            let rows = UInt32Array::from(positions.to_vec());
            return Ok(take(&self.read_stored(0, column, Caching::Keep)?, &rows, None)?);
        }
        let (footer, mut rest, mut pieces) = (self.footer()?, positions, Vec::new());
        while let Some(&first) = rest.first() {
            let group = footer.bounds.partition_point(|&start| start <= first) - 1;
            let (start, end) = (footer.bounds[group], footer.bounds[group + 1]);
            let (inside, later) = rest.split_at(rest.partition_point(|&position| position < end));
            let rows =
                UInt32Array::from_iter_values(inside.iter().map(|position| position - start));
            pieces.push(match self.folder.caches.blocks.get(&(self.id, group, column)) {
                Some(block) => block.fetch(&rows)?,
                None => take(&self.decode(group, column, Caching::Keep)?, &rows, None)?,
            });
            rest = later;
        }
        Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    /// Calls `found` with the place in `hashes` and the position of each row whose `key` columns
    /// have that hash. Builds the index if it is missing.
    pub fn probe(
        &self,
        key: &Layout,
        hashes: &[KeyHash],
        found: impl FnMut(usize, u32),
    ) -> Result<()> {
        self.index(key)?.probe(hashes, found)
    }

    pub fn ensure_index(&self, key: &Layout) -> Result<()> {
        self.index(key).map(drop)
    }

    /// Decodes the columns that `earlier` has in the cache, so that a segment which replaces it
    /// is as quick to read.
    pub fn warm_like(&self, earlier: &[&Self]) -> Result<()> {
        if self.home == Home::Inline {
            return Ok(());
        }
        let blocks = &self.folder.caches.blocks;
        for &column in self.layout()?.ids() {
            if earlier.iter().any(|other| blocks.get(&(other.id, 0, column)).is_some()) {
                let groups = 0..self.groups()?.len();
                groups.into_iter().try_for_each(|group| {
                    self.read_stored(group, column, Caching::Keep).map(drop)
                })?;
            }
        }
        Ok(())
    }

    fn decode(&self, group: usize, column: ColumnId, caching: Caching) -> Result<ArrayRef> {
        let values = self.footer()?.decode(&self.folder.data_path(self.id), group, column)?;
        if caching == Caching::Keep {
            match Block::store(&values, &self.folder.blocks) {
                Ok((block, bytes)) => {
                    drop(self.folder.caches.blocks.insert((self.id, group, column), block, bytes))
                }
                // Reads go on without the cache, as when the disk is full.
                Err(error) => tracing::debug!("cannot cache a column: {error}"),
            }
        }
        Ok(values)
    }

    fn footer(&self) -> Result<Arc<Footer>> {
        self.folder.caches.footers.get_or_make(self.id, || {
            let path = self.folder.data_path(self.id);
            let (footer, bytes) = Footer::read(&path)?;
            if footer.bounds.last() != Some(&self.rows) {
                return Err(Error::storage(format!(
                    "{} has the wrong number of rows",
                    path.display()
                )));
            }
            Ok((footer, bytes))
        })
    }

    fn inline_rows(&self) -> Result<Arc<(Layout, RecordBatch)>> {
        self.folder.caches.inline_rows.get_or_make(self.id, || {
            let own = match &*self.custody.lock() {
                Custody::OwnBytes(bytes) => Some(bytes.clone()),
                _ => None,
            };
            let bytes = own.map_or_else(|| self.folder.source.load(self.id), Ok)?;
            let batch = inline::decode(&bytes)?;
            Ok(((Layout::of(batch.schema_ref())?, batch), bytes.len()))
        })
    }

    fn index(&self, key: &Layout) -> Result<Arc<Index>> {
        let (caches, name) = (&self.folder.caches, (self.id, key.ids().to_vec()));
        let malformed = || Error::internal("a new index is malformed");
        if self.home == Home::Inline {
            return caches.inline_indexes.get_or_make(name, || {
                let mut bytes = Vec::new();
                index::write(self.index_entries(key)?, &mut bytes)?;
                let weight = bytes.capacity();
                Ok((Index::parse(bytes.into()).ok_or_else(malformed)?, weight))
            });
        }
        caches.mapped_indexes.get_or_make(name, || {
            let path = self.folder.index_path(self.id, key.ids());
            let open = |pages| -> Result<_> {
                Ok(Index::parse(Bytes::from_owner(map(&File::open(&path)?, pages)?)))
            };
            if let Ok(Some(index)) = open(Pages::OnDemand) {
                return Ok((index, 1));
            }
            let mut file = self.folder.partial_file()?;
            index::write(
                self.index_entries(key)?,
                &mut BufWriter::with_capacity(1 << 20, &mut file),
            )?;
            if let Custody::OwnFiles(paths) = &mut *self.custody.lock() {
                paths.push(path.clone());
            }
            self.folder.publish(file, &path)?;
            Ok((open(Pages::Resident)?.ok_or_else(malformed)?, 1))
        })
    }

    fn index_entries(&self, key: &Layout) -> Result<Vec<u128>> {
        let all: Vec<_> = (0..key.ids().len()).collect();
        let mut entries = vec![0; self.rows as usize];
        let mut rest = entries.as_mut_slice();
        let share =
            |positions: Range<u32>| Some((rest.split_off_mut(..positions.len())?, positions));
        let shares: Vec<_> = self.groups()?.into_iter().map_while(share).collect();
        shares.into_par_iter().enumerate().try_for_each(|(group, (share, positions))| {
            let columns = all.iter().map(|&index| self.read(group, key, index, Caching::Discard));
            let batch =
                batch_of(key.schema().clone(), columns.collect::<Result<_>>()?, share.len())?;
            for ((entry, hash), position) in
                share.iter_mut().zip(hash_rows(&batch, &all)?).zip(positions)
            {
                *entry = index::entry(hash, position);
            }
            Ok::<_, Error>(())
        })?;
        Ok(entries)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        match self.custody.get_mut() {
            Custody::OwnBytes(_) => self.folder.caches.inline_rows.remove(&self.id),
            // What cannot be removed now is removed when the store is next opened.
            Custody::OwnFiles(paths) => paths.iter().for_each(|path| drop(fs::remove_file(path))),
            Custody::HandedOver => {}
        }
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "segment {} ({} rows)", self.id.0, self.rows)
    }
}
