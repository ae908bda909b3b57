//! Where segments and their indexes are on disk, and the caches over them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use freshet_base::{ColumnId, Result, SegmentId, Sizes};

use crate::cache::Caches;
use crate::layout::hash_ids;

/// Names new segments, and holds the small ones and all checksums once they are committed.
pub trait InlineSource: Send + Sync {
    fn new_id(&self) -> SegmentId;
    fn load(&self, id: SegmentId) -> Result<Bytes>;
    fn checksums(&self, id: SegmentId) -> Result<Bytes>;
}

#[derive(Clone, Copy, Debug)]
pub struct CacheBudget {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

pub struct SegmentFolder {
    segments: PathBuf,
    pub(crate) blocks: PathBuf,
    pub(crate) sizes: Sizes,
    pub(crate) source: Arc<dyn InlineSource>,
    pub(crate) caches: Caches,
}

impl SegmentFolder {
    /// `blocks` is an empty folder for this process alone.
    pub fn open(
        segments: PathBuf,
        blocks: PathBuf,
        source: Arc<dyn InlineSource>,
        budget: CacheBudget,
        sizes: Sizes,
    ) -> Result<Arc<Self>> {
        fs::create_dir_all(&segments)?;
        Ok(Arc::new(Self { segments, blocks, sizes, source, caches: Caches::new(budget) }))
    }

    /// Removes what a crash left, and indexes on none of `keys`. Nothing may be writing.
    pub fn sweep(&self, committed: &HashSet<SegmentId>, keys: &[Vec<ColumnId>]) -> Result<()> {
        let keys: HashSet<_> = keys.iter().map(|key| format!("{:016x}", hash_ids(key))).collect();
        self.remove_files(|name| match name {
            [.., "partial"] => true,
            [_, key, _, "index"] if !keys.contains(*key) => true,
            _ => id_in(name).is_some_and(|id| !committed.contains(&id)),
        })
    }

    /// Removes segments that nothing can read any longer, with their indexes.
    pub fn remove(&self, ids: &HashSet<SegmentId>) -> Result<()> {
        self.caches.forget(ids);
        self.remove_files(|name| id_in(name).is_some_and(|id| ids.contains(&id)))
    }

    /// `goes` is given the parts of a name between its dots.
    fn remove_files(&self, goes: impl Fn(&[&str]) -> bool) -> Result<()> {
        for entry in fs::read_dir(&self.segments)? {
            let entry = entry?;
            if goes(&Vec::from_iter(entry.file_name().to_string_lossy().split('.'))) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    pub fn data_path(&self, id: SegmentId) -> PathBuf {
        self.segments.join(format!("{}.parquet", id.0))
    }

    pub(crate) fn index_path(&self, id: SegmentId, [ids, backfills]: [u64; 2]) -> PathBuf {
        self.segments.join(format!("{}.{ids:016x}.{backfills:x}.index", id.0))
    }

    /// Lets the caches drop segments that have left their tables, although there is room for them.
    pub fn note_departed(&self, ids: impl Iterator<Item = SegmentId>) {
        self.caches.note_departed(ids);
    }

    /// A file that disappears unless it is given to [`Self::publish`].
    pub(crate) fn partial_file(&self) -> Result<tempfile::NamedTempFile> {
        let create = |path: &Path| File::create_new(path);
        Ok(tempfile::Builder::new().suffix(PARTIAL).make_in(&self.segments, create)?)
    }

    /// Gives a finished file its name. Both are durable when this returns.
    pub(crate) fn publish(&self, file: tempfile::NamedTempFile, path: &Path) -> Result<()> {
        file.as_file().sync_all()?;
        file.persist(path)?;
        sync_folder(&self.segments)
    }
}

const PARTIAL: &str = ".partial";

fn id_in(name: &[&str]) -> Option<SegmentId> {
    match name {
        [id, .., "parquet" | "index"] => id.parse().ok().map(SegmentId),
        _ => None,
    }
}

/// Makes the names in `folder` durable.
pub fn sync_folder(folder: &Path) -> Result<()> {
    Ok(File::open(folder)?.sync_all()?)
}
