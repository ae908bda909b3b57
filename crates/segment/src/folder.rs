//! Where segments and their indexes are on disk, and the caches over them.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use freshet_base::{Error, IndexKey, Result, SegmentId, Sizes, sync_folder};
use freshet_bucket::Bucket;
use parking_lot::Mutex;

use crate::cache::Caches;
use crate::checksum::Location;
use crate::layout::hash_ids;
use crate::remote::RemoteFiles;

/// Names new segments, and holds the small ones and all checksums once they are committed.
pub trait InlineSource: Send + Sync {
    fn new_id(&self) -> Result<SegmentId>;
    fn load(&self, id: SegmentId) -> Result<Bytes>;
    fn checksums(&self, id: SegmentId) -> Result<Bytes>;
}

/// Stands in for the catalog on a worker. It holds reserved ids, and segments come as parcels.
#[derive(Default)]
pub struct ReservedIds(Mutex<Range<i64>>);

impl InlineSource for ReservedIds {
    fn new_id(&self) -> Result<SegmentId> {
        let id = self.0.lock().next().map(SegmentId);
        id.ok_or_else(|| Error::internal("a writer has run out of segment ids"))
    }

    fn load(&self, id: SegmentId) -> Result<Bytes> {
        Err(Error::internal(format!("segment {} came without its parcel", id.0)))
    }

    fn checksums(&self, id: SegmentId) -> Result<Bytes> {
        self.load(id)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CacheBudget {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

#[derive(Clone)]
pub struct SegmentFolder {
    segments: PathBuf,
    /// The segment files of a store in a bucket. The folder `segments` then holds only indexes.
    remote: Option<Arc<RemoteFiles>>,
    pub(crate) blocks: PathBuf,
    pub(crate) sizes: Sizes,
    pub(crate) source: Arc<dyn InlineSource>,
    pub(crate) caches: Arc<Caches>,
}

impl SegmentFolder {
    /// Opens the folder. `blocks` must be an empty folder for this process alone.
    pub fn open(
        segments: PathBuf,
        blocks: PathBuf,
        source: Arc<dyn InlineSource>,
        mut budget: CacheBudget,
        sizes: Sizes,
        bucket: Option<Bucket>,
    ) -> Result<Arc<Self>> {
        fs::create_dir_all(&segments)?;
        let remote = bucket.map(|bucket| {
            budget.disk_bytes /= 2;
            Arc::new(RemoteFiles::new(bucket, blocks.clone(), budget.disk_bytes))
        });
        let caches = Caches::new(budget).into();
        Ok(Arc::new(Self { segments, remote, blocks, sizes, source, caches }))
    }

    /// The same folder for a process without the catalog. New segments take their ids from `ids`.
    pub fn numbering(&self, ids: Range<i64>) -> Arc<Self> {
        Arc::new(Self { source: Arc::new(ReservedIds(Mutex::new(ids))), ..self.clone() })
    }

    /// Removes what a crash left, and indexes on none of `keys`. Nothing may be writing.
    pub fn sweep(&self, committed: &HashSet<SegmentId>, keys: &[IndexKey]) -> Result<()> {
        let keys: HashSet<_> = keys
            .iter()
            .map(|key| format!("{:016x}", hash_ids(key.columns(), &key.order())))
            .collect();
        self.remove_files(|name| match name {
            [.., "partial"] => true,
            [_, key, _, "index"] if !keys.contains(*key) => true,
            [_, "parquet"] if self.remote.is_some() => true,
            _ => id_in(name).is_some_and(|id| !committed.contains(&id)),
        })
    }

    /// Removes what this machine has of segments that nothing can read any longer.
    pub fn remove(&self, ids: &HashSet<SegmentId>) -> Result<()> {
        self.caches.forget(ids);
        self.remote.iter().for_each(|remote| remote.forget(ids));
        self.remove_files(|name| id_in(name).is_some_and(|id| ids.contains(&id)))
    }

    /// Deletes segments that were handed over to a commit which has failed for good.
    pub fn discard(&self, ids: &HashSet<SegmentId>) -> Result<()> {
        ids.iter().for_each(|&id| self.abandon(id));
        self.remove(ids)
    }

    /// Removes the files for which `goes` is true of the parts of the name between its dots.
    fn remove_files(&self, goes: impl Fn(&[&str]) -> bool) -> Result<()> {
        for entry in fs::read_dir(&self.segments)? {
            let entry = entry?;
            if goes(&Vec::from_iter(entry.file_name().to_string_lossy().split('.'))) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    pub(crate) fn place_of(&self, id: SegmentId) -> Location {
        match &self.remote {
            Some(remote) => Location::Bucket(remote.clone(), id),
            None => Location::Disk(self.segments.join(file_name(id))),
        }
    }

    /// Durably stores a finished `file` as the segment `id`.
    pub(crate) fn store(&self, file: tempfile::NamedTempFile, id: SegmentId) -> Result<()> {
        match self.place_of(id) {
            Location::Disk(path) => self.publish(file, &path),
            Location::Bucket(remote, _) => remote.upload(id, file.path()),
        }
    }

    /// Deletes an uncommitted segment. If that fails, it is removed when the store is next opened.
    pub(crate) fn abandon(&self, id: SegmentId) {
        match self.place_of(id) {
            Location::Disk(path) => drop(fs::remove_file(path)),
            Location::Bucket(remote, _) => remote.bucket.discard(&file_name(id)),
        }
    }

    pub(crate) fn index_path(&self, id: SegmentId, [ids, reading]: [u64; 2]) -> PathBuf {
        self.segments.join(format!("{}.{ids:016x}.{reading:x}.index", id.0))
    }

    /// Lets the caches drop segments that have left their tables, although there is room for them.
    pub fn note_departed(&self, ids: impl Iterator<Item = SegmentId>) {
        self.caches.note_departed(ids);
    }

    /// A file that disappears unless it is given to [`Self::publish`].
    pub(crate) fn partial_file(&self) -> Result<tempfile::NamedTempFile> {
        let create = |path: &Path| {
            File::options().read(true).write(true).create_new(true).mode(0o600).open(path)
        };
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

pub fn file_name(id: SegmentId) -> String {
    format!("{}.parquet", id.0)
}

fn id_in(name: &[&str]) -> Option<SegmentId> {
    match name {
        [id, .., "parquet" | "index"] => id.parse().ok().map(SegmentId),
        _ => None,
    }
}

impl fmt::Debug for SegmentFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.segments.fmt(f)
    }
}
