//! What happened to a table between two times, as rows that are known by position and not yet read.
//! Only the log between the two times is read.

use freshet_execute::BATCH_BYTES;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use freshet_base::{ObjectId, Result, Timestamp};
use freshet_catalog::{Deletion, SegmentInfo};
use freshet_segment::{Layout, Segment};
use freshet_types::{KeyHash, KeyMap, KeySet, batch_of, hash_rows};
use rayon::prelude::*;
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::version::{Part, all_positions};
use crate::{Edit, Store, Version};

#[derive(Clone, Debug, Default)]
pub struct Selection(Vec<(Arc<Segment>, RoaringBitmap)>);

impl FromIterator<(Arc<Segment>, RoaringBitmap)> for Selection {
    fn from_iter<I: IntoIterator<Item = (Arc<Segment>, RoaringBitmap)>>(parts: I) -> Self {
        Self(parts.into_iter().filter(|(_, positions)| !positions.is_empty()).collect())
    }
}

impl Selection {
    /// A version that has only these rows, so that they can be scanned.
    pub fn to_version(&self) -> Version {
        let part = |(segment, positions): &(Arc<Segment>, RoaringBitmap)| Part {
            segment: segment.clone(),
            deleted: Arc::new(all_positions(segment) - positions),
        };
        Version { parts: self.0.iter().map(part).collect() }
    }

    pub fn rows(&self) -> u64 {
        self.0.iter().map(|(_, positions)| positions.len()).sum()
    }

    /// Removes its first `rows` rows, and gives them.
    fn take_first(&mut self, rows: &mut u64) -> Self {
        let first = self.0.iter_mut().map(|(segment, positions)| {
            let mut taken = positions.clone();
            taken.remove_biggest(positions.len().saturating_sub(*rows));
            *positions -= &taken;
            *rows -= taken.len();
            (segment.clone(), taken)
        });
        let first = first.collect();
        self.0.retain(|(_, positions)| !positions.is_empty());
        first
    }

    /// Fetches the rows on all cores, in batches of at most `chunk_rows`. Each batch passes through
    /// `then` as soon as it is read, so an error from there stops the reading.
    pub fn read<T: Send>(
        &self,
        layout: &Layout,
        chunk_rows: usize,
        then: impl Fn(RecordBatch) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut chunks = Vec::new();
        for (segment, positions) in &self.0 {
            let rows = chunk_rows.min(segment.rows_in(BATCH_BYTES)?);
            let starts = positions.iter().step_by(rows);
            chunks.extend(starts.map(|start| (segment, positions, start, rows)));
        }
        let read =
            |(segment, positions, start, rows): (&Arc<Segment>, &RoaringBitmap, u32, usize)| {
                let positions: Vec<_> = positions.range(start..).take(rows).collect();
                let fetch = |index| segment.fetch(layout, index, &positions);
                let columns =
                    (0..layout.ids().len()).into_par_iter().map(fetch).collect::<Result<_>>()?;
                then(batch_of(layout.schema().clone(), columns, positions.len())?)
            };
        chunks.into_par_iter().map(read).collect()
    }

    fn hashes(&self, layout: &Layout, chunk_rows: usize) -> Result<Vec<Vec<KeyHash>>> {
        let all = Vec::from_iter(0..layout.ids().len());
        self.read(layout, chunk_rows, |rows| hash_rows(&rows, &all))
    }

    /// Keeps the rows whose verdict is true. There is one verdict per row, in reading order.
    fn retain(&mut self, mut verdicts: impl Iterator<Item = bool>) {
        for (_, positions) in &mut self.0 {
            *positions = positions.iter().filter(|_| verdicts.next() == Some(true)).collect();
        }
        self.0.retain(|(_, positions)| !positions.is_empty());
    }
}

/// Deleted and inserted rows. A row can be among both, as after an UPDATE that changed nothing.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub inserted: Selection,
    pub deleted: Selection,
}

impl Changes {
    pub fn rows(&self) -> u64 {
        self.inserted.rows() + self.deleted.rows()
    }

    /// Removes its first `rows` rows, and gives them. The deletions come first.
    pub fn take_first(&mut self, mut rows: u64) -> Self {
        let deleted = self.deleted.take_first(&mut rows);
        Self { inserted: self.inserted.take_first(&mut rows), deleted }
    }

    /// `version` after these changes. It must have the deleted rows, at the same positions.
    pub fn applied_to(&self, version: &Version) -> Result<Version> {
        let deleted =
            self.deleted.0.iter().map(|(segment, positions)| (segment.id, positions.clone()));
        let mut parts =
            version.apply(&Edit { added: Vec::new(), deleted: deleted.collect() })?.parts;
        for (segment, positions) in &self.inserted.0 {
            match parts.binary_search_by_key(&segment.id, |part| part.segment.id) {
                Ok(place) => *Arc::make_mut(&mut parts[place].deleted) -= positions,
                Err(place) => {
                    let deleted = Arc::new(all_positions(segment) - positions);
                    parts.insert(place, Part { segment: segment.clone(), deleted });
                }
            }
        }
        Ok(Version { parts })
    }

    /// The distinct hashes of the `key` columns of the changed rows.
    pub fn keys(&self, key: &Layout, chunk_rows: usize) -> Result<Vec<KeyHash>> {
        let mut keys = KeySet::default();
        for rows in [&self.deleted, &self.inserted] {
            keys.extend(rows.hashes(key, chunk_rows)?.into_iter().flatten());
        }
        Ok(keys.into_iter().collect())
    }

    /// Drops each insertion together with a deletion that equals it in the columns of `layout`.
    /// It holds the hashes of the rows, and never the rows.
    pub fn net(&mut self, layout: &Layout, chunk_rows: usize) -> Result<()> {
        if self.inserted.rows() == 0 || self.deleted.rows() == 0 {
            return Ok(());
        }
        let deleted = self.deleted.hashes(layout, chunk_rows)?;
        let mut unpaired = KeyMap::<u32>::default();
        unpaired.reserve(self.deleted.rows() as usize);
        deleted.iter().flatten().for_each(|&hash| *unpaired.entry(hash).or_default() += 1);
        let mut take_one = |hash: &KeyHash| {
            unpaired.get_mut(hash).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
        };
        let inserted = self.inserted.hashes(layout, chunk_rows)?;
        self.inserted.retain(inserted.iter().flatten().map(|hash| !take_one(hash)));
        self.deleted.retain(deleted.iter().flatten().map(take_one));
        Ok(())
    }
}

impl Store {
    /// What was committed to `table` after `from`, up to and including `to`.
    pub fn changes(&self, table: ObjectId, from: Timestamp, to: Timestamp) -> Result<Changes> {
        let log = self.catalog.log(table, from, to)?;
        let mut inserted = BTreeMap::new();
        for added in log.added.iter().filter(|logged| logged.is_change) {
            let segment = self.segment(&added.what);
            inserted.insert(segment.id, (segment.clone(), all_positions(&segment)));
        }
        let mut deleted = BTreeMap::new();
        for deletion in log.deleted.iter().filter(|logged| logged.is_change) {
            let Deletion { segment: info, positions } = &deletion.what;
            match inserted.get_mut(&info.id) {
                Some((_, survivors)) => *survivors -= positions,
                None => {
                    let nothing_yet = || (self.segment(info), RoaringBitmap::new());
                    deleted.entry(info.id).or_insert_with(nothing_yet).1 |= positions;
                }
            }
        }
        Ok(Changes {
            inserted: inserted.into_values().collect(),
            deleted: deleted.into_values().collect(),
        })
    }

    /// The parts of the time from `from` to `to` in which compaction moved no row of `table`. The changes
    /// of each can be [applied](Changes::applied_to) to the version at its start.
    pub fn times_between_compactions(
        &self,
        table: ObjectId,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<[Timestamp; 2]>> {
        let log = self.catalog.log(table, from, to)?;
        let moves: BTreeSet<_> =
            log.deleted.iter().filter(|logged| !logged.is_change).map(|logged| logged.at).collect();
        let ends = moves.iter().map(|moved| Timestamp(moved.0 - 1)).chain([to]);
        Ok([from].into_iter().chain(moves.iter().copied()).zip(ends).map(Into::into).collect())
    }

    /// Whether any commit in the range changed rows, even if the changes cancel.
    pub fn was_written(&self, table: ObjectId, from: Timestamp, to: Timestamp) -> Result<bool> {
        Ok(!self.change_times(table, from, to)?.is_empty())
    }

    /// The times of the commits after `from`, up to `to`, that changed the table's rows.
    pub fn change_times(
        &self,
        table: ObjectId,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<BTreeSet<Timestamp>> {
        let log = self.catalog.log(table, from, to)?;
        let added = log.added.iter().filter(|logged| logged.is_change).map(|logged| logged.at);
        Ok(added
            .chain(log.deleted.iter().filter(|logged| logged.is_change).map(|logged| logged.at))
            .collect())
    }

    /// The rows that were inserted after `from`, up to `to`, as they were first written.
    pub fn appended(&self, table: ObjectId, from: Timestamp, to: Timestamp) -> Result<Selection> {
        let log = self.catalog.log(table, from, to)?;
        let arrivals: HashSet<_> =
            log.added.iter().map(|logged| (logged.what.id, logged.at)).collect();
        let commits: HashSet<_> =
            log.added.iter().filter(|logged| logged.is_change).map(|logged| logged.at).collect();
        // An UPDATE writes a row under the id of one that its commit deletes from an older segment.
        let (mut known, mut appended) = (RoaringTreemap::new(), Vec::new());
        let mut deletions =
            log.deleted.iter().filter(|logged| commits.contains(&logged.at)).peekable();
        for added in log.added.iter().filter(|logged| logged.is_change) {
            while let Some(deletion) = deletions.next_if(|logged| logged.at <= added.at) {
                let Deletion { segment, positions } = &deletion.what;
                if !arrivals.contains(&(segment.id, deletion.at)) {
                    known.extend(self.row_ids(segment, positions.clone())?);
                }
            }
            let segment = self.segment(&added.what);
            let ids = self.row_ids(&added.what, all_positions(&segment))?.into_iter().zip(0..);
            let new = ids.filter(|&(id, _)| known.insert(id)).map(|(_, position)| position);
            appended.push((segment, new.collect()));
        }
        Ok(appended.into_iter().collect())
    }

    fn row_ids(&self, segment: &SegmentInfo, positions: RoaringBitmap) -> Result<Vec<u64>> {
        let rows = Selection::from_iter([(self.segment(segment), positions)]);
        let chunks = rows.read(&Layout::new([]).with_row_id(), self.sizes.chunk_rows, Ok)?;
        let ids = chunks
            .iter()
            .flat_map(|chunk| chunk.column(0).as_primitive::<Int64Type>().values().iter());
        Ok(ids.map(|&id| id as u64).collect())
    }
}
