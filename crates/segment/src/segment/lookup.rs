//! Finding the rows of a segment by key.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use freshet_base::{Error, Result};
use freshet_types::{KeyHash, batch_of, hash_rows};
use rayon::prelude::*;

use super::{Caching, Ownership, Segment, SegmentKind};
use crate::Layout;
use crate::index::{self, Index, Parts};
use crate::mapped::{Pages, map};

/// So few rows stay in the cache between unpacking and hashing them.
const ROWS_AT_ONCE: usize = 4096;

impl Segment {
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

    /// Builds the index on `key` from the `hashes` of each row group.
    pub(crate) fn index_by(&self, key: &Layout, hashes: Vec<Vec<KeyHash>>) -> Result<()> {
        let entries = || {
            let groups = hashes.into_par_iter().zip(self.groups()?);
            Ok(groups.map(|(hashes, positions)| Parts::of(hashes, positions, self.rows)).collect())
        };
        self.index_from(key, entries).map(drop)
    }

    fn index(&self, key: &Layout) -> Result<Arc<Index>> {
        self.index_from(key, || self.index_entries(key))
    }

    fn index_from(
        &self,
        key: &Layout,
        entries: impl FnOnce() -> Result<Vec<Parts>>,
    ) -> Result<Arc<Index>> {
        let (caches, name) = (&self.folder.caches, (self.id, key.index_name()));
        let malformed = || Error::internal("a new index is malformed");
        if self.home == SegmentKind::Inline {
            return caches.inline_indexes.get_or_make(name, || {
                let mut bytes = Vec::new();
                index::write(&entries()?, &mut bytes)?;
                let weight = bytes.capacity();
                Ok((Index::parse(bytes.into()).ok_or_else(malformed)?, weight))
            });
        }
        caches.mapped_indexes.get_or_make(name, || {
            let path = self.folder.index_path(self.id, name.1);
            let open = |pages| -> Result<_> {
                let bytes = Bytes::from_owner(map(&File::open(&path)?, pages)?);
                Ok(Index::from_file(bytes, pages == Pages::Resident))
            };
            if let Ok(Some(index)) = open(Pages::OnDemand) {
                return Ok((index, 1));
            }
            let mut file = self.folder.partial_file()?;
            index::write_file(&entries()?, &mut file)?;
            if let Ownership::OwnFiles(paths, _) = &mut *self.ownership.lock() {
                paths.push(path.clone());
            }
            // It needs no sync. If a crash damages it, its checksums say so, and it is made again.
            file.persist(&path)?;
            Ok((open(Pages::Resident)?.ok_or_else(malformed)?, 1))
        })
    }

    fn index_entries(&self, key: &Layout) -> Result<Vec<Parts>> {
        let all: Vec<_> = (0..key.ids().len()).collect();
        let of_group = |(group, positions): (usize, Range<u32>)| {
            let columns = all.iter().map(|&index| self.open(group, key, index, Caching::Discard));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let mut hashes = Vec::with_capacity(positions.len());
            for start in (0..positions.len()).step_by(ROWS_AT_ONCE) {
                let rows = start..positions.len().min(start + ROWS_AT_ONCE);
                let values = columns.iter().map(|column| column.slice(rows.clone()));
                let batch =
                    batch_of(key.schema().clone(), values.collect::<Result<_>>()?, rows.len())?;
                hashes.extend(hash_rows(&batch, &all)?);
            }
            Ok(Parts::of(hashes, positions, self.rows))
        };
        self.groups()?.into_par_iter().enumerate().map(of_group).collect()
    }
}
