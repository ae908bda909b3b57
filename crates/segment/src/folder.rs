//! Where segments and their indexes are on disk, and the caches over them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use freshet_base::{ColumnId, Result, SegmentId, Sizes};
use freshet_types::KeyHash;

use crate::cache::Caches;

/// Names new segments, and holds the small ones once they are committed.
pub trait InlineSource: Send + Sync {
    fn new_id(&self) -> SegmentId;
    fn load(&self, id: SegmentId) -> Result<Bytes>;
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
    /// Removes what a crash left in `segments`: all but the files of `committed`. `blocks` is an
    /// empty folder for this process alone.
    pub fn open(
        segments: PathBuf,
        blocks: PathBuf,
        committed: &HashSet<SegmentId>,
        source: Arc<dyn InlineSource>,
        budget: CacheBudget,
        sizes: Sizes,
    ) -> Result<Arc<Self>> {
        fs::create_dir_all(&segments)?;
        for entry in fs::read_dir(&segments)? {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            let id = name.split('.').next().and_then(|id| id.parse().ok()).map(SegmentId);
            if name.ends_with(PARTIAL) || id.is_some_and(|id| !committed.contains(&id)) {
                fs::remove_file(&path)?;
            }
        }
        Ok(Arc::new(Self { segments, blocks, sizes, source, caches: Caches::new(budget) }))
    }

    pub(crate) fn data_path(&self, id: SegmentId) -> PathBuf {
        self.segments.join(format!("{}.parquet", id.0))
    }

    /// A key can have a thousand columns, so the name holds a hash of their ids.
    pub(crate) fn index_path(&self, id: SegmentId, key: &[ColumnId]) -> PathBuf {
        let ids: Vec<u8> = key.iter().flat_map(|column| column.0.to_le_bytes()).collect();
        self.segments.join(format!("{}.{:032x}.index", id.0, KeyHash::of_bytes(&ids).0))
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

/// Makes the names in `folder` durable.
pub fn sync_folder(folder: &Path) -> Result<()> {
    Ok(File::open(folder)?.sync_all()?)
}
