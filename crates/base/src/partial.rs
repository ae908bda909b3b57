//! Staged files that are still being written. Nothing may list or ship them.

use std::path::Path;

/// How the name of one starts.
pub const PARTIAL_FILE: &str = ".freshet-partial-";

pub fn is_partial(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PARTIAL_FILE))
}
