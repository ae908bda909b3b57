//! How a file comes to be on the disk whole or not at all, and how we tell that it is not there.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::Result;

/// How the name of a staged file starts while it is being written. Nothing may list or ship it.
pub const PARTIAL_FILE: &str = ".freshet-partial-";

pub fn is_partial(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PARTIAL_FILE))
}

/// `None` if there is no such file. Every other error stays one.
pub fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Makes the names in `folder` durable.
pub fn sync_folder(folder: &Path) -> Result<()> {
    Ok(File::open(folder)?.sync_all()?)
}

/// Makes the whole way to `path` durable, for any part of it may be new. A folder that we may
/// not read, or that cannot be synced, is none that we have made.
pub fn sync_ancestors(path: &Path) -> Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    for ancestor in path.canonicalize()?.ancestors().skip(1) {
        let not_ours = [PermissionDenied, InvalidInput, ReadOnlyFilesystem, Unsupported];
        match File::open(ancestor).and_then(|it| it.sync_all()) {
            Err(error) if not_ours.contains(&error.kind()) => {}
            synced => synced?,
        }
    }
    Ok(())
}
