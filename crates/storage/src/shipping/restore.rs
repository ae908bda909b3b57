//! A store's folder, from its bucket alone. Segments stay where they are, and indexes are built again.

use std::fs;
use std::io::{self, BufReader, Seek};
use std::path::Path;

use freshet_base::{Error, Result, sync_folder, unless_missing};
use freshet_catalog::{apply_pages, log_of};
use tempfile::NamedTempFile;

use super::head::Tenure;
use super::stages;
use crate::folder::{CATALOG, STAGES};

/// The catalog gets its name last, so half a restore starts over.
pub fn restore(Tenure { bucket, head, .. }: &Tenure, folder: &Path) -> Result<()> {
    let Some(chain) = head.chain else { return Ok(()) };
    let mut catalog = NamedTempFile::new_in(folder)?;
    for (place, key) in chain.keys().enumerate() {
        let damaged = |why: &str| {
            Error::storage(format!("cannot restore from {}: {why}", bucket.url_of(&key)))
        };
        let mut packed = tempfile::tempfile_in(folder)?;
        bucket.download(
            &bucket.describe(&key)?.ok_or_else(|| damaged("it is missing"))?,
            &mut packed,
        )?;
        packed.rewind()?;
        let mut part = BufReader::new(zstd::Decoder::new(packed)?);
        let applied = match place {
            0 => io::copy(&mut part, &mut catalog).map(drop).map_err(Error::from),
            _ => apply_pages(part, catalog.as_file()),
        };
        applied.map_err(|error| damaged(error.message()))?;
    }
    stages::restore(bucket, &folder.join(STAGES))?;
    // SQLite would apply the log of a catalog that was lost to this one.
    unless_missing(fs::remove_file(log_of(&folder.join(CATALOG))))?;
    sync_folder(folder)?;
    catalog.as_file().sync_all()?;
    catalog.persist(folder.join(CATALOG))?;
    sync_folder(folder)
}
