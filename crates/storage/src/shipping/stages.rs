//! The bucket's copy of the internal stages. A key has the time and size of its file in it, so no
//! object is ever overwritten, and a restored file keeps the time by which tables know it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use freshet_base::{Error, Result, is_partial, sync_folder, unless_missing};
use freshet_bucket::Bucket;
use percent_encoding::percent_decode_str;

use super::STAGED_FILES;

pub struct StageMirror {
    bucket: Bucket,
    folder: PathBuf,
    shipped: BTreeSet<String>,
}

impl StageMirror {
    pub fn new(store: &Bucket, folder: PathBuf) -> Result<Self> {
        let bucket = store.within(STAGED_FILES);
        let shipped = bucket.list("")?.into_iter().map(|object| object.key).collect();
        Ok(Self { bucket, folder, shipped })
    }

    /// It changes nothing unless `is_holder` succeeds just before. A file that S3 refuses holds no other up.
    pub fn catch_up(&mut self, mut is_holder: impl FnMut() -> Result<()>) -> Result<()> {
        let (files, mut outcome) = (self.files()?, Ok(()));
        for (key, path) in &files {
            if !self.shipped.contains(key) {
                is_holder()?;
                match self.bucket.upload(key, path) {
                    Ok(()) => self.shipped.extend([key.clone()]),
                    Err(_) if matches!(path.try_exists(), Ok(false)) => {}
                    refused => outcome = refused,
                }
            }
        }
        let gone =
            Vec::from_iter(self.shipped.iter().filter(|key| !files.contains_key(*key)).cloned());
        if !gone.is_empty() {
            is_holder()?;
            self.bucket.delete(gone)?;
            self.shipped.retain(|key| files.contains_key(key));
        }
        outcome
    }

    fn files(&self) -> Result<BTreeMap<String, PathBuf>> {
        let (mut files, mut unseen) = (BTreeMap::new(), vec![self.folder.clone()]);
        while let Some(path) = unseen.pop() {
            let mut look = || {
                let metadata = path.metadata()?;
                if metadata.is_dir() {
                    return fs::read_dir(&path)?
                        .try_for_each(|entry| entry.map(|it| unseen.push(it.path())));
                }
                let name = path.strip_prefix(&self.folder).unwrap_or(&path).to_string_lossy();
                let time =
                    metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
                if !is_partial(&path) {
                    files.insert(
                        format!("{time}-{}/{}", metadata.len(), escaped(&name)),
                        path.clone(),
                    );
                }
                Ok(())
            };
            unless_missing(look())?;
        }
        Ok(files)
    }
}

pub fn restore(store: &Bucket, folder: &Path) -> Result<()> {
    let bucket = store.within(STAGED_FILES);
    // By time, so that of two versions of a file the later stays.
    for object in bucket.list("")? {
        let parse = || {
            let (stamp, name) = object.key.split_once('/')?;
            let name = PathBuf::from(&*percent_decode_str(name).decode_utf8().ok()?);
            let time = UNIX_EPOCH + Duration::from_nanos(stamp.split_once('-')?.0.parse().ok()?);
            name.components()
                .all(|it| matches!(it, Component::Normal(_)))
                .then(|| (folder.join(name), time))
        };
        let (path, time) = parse().ok_or_else(|| {
            Error::storage(format!("{} is no staged file", bucket.url_of(&object.key)))
        })?;
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut file = File::create(&path)?;
        bucket.download(&object, &mut file)?;
        file.set_modified(time)?;
        file.sync_all()?;
        path.ancestors()
            .skip(1)
            .take_while(|it| it.starts_with(folder))
            .try_for_each(sync_folder)?;
    }
    Ok(())
}

/// Other scripts stay as they are, for some servers limit the length of a key's parts.
fn escaped(name: &str) -> String {
    let escape = |it: char| {
        if it == '%' || it.is_ascii_control() { format!("%{:02X}", it as u8) } else { it.into() }
    };
    name.chars().map(escape).collect()
}
