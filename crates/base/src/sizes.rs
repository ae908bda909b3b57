use serde::{Deserialize, Serialize};

/// How rows are cut up. No result depends on these: tests shrink them so that a table of ten rows
/// takes the paths that a table of a billion does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    /// Rows in one parallel task of a refresh.
    pub chunk_rows: usize,
    /// A write of at most this many rows is kept in the catalog and needs no file.
    pub inline_rows: usize,
    /// Rows in a Parquet row group, which is the unit of decoding and caching.
    pub group_rows: usize,
    /// Rows at which a segment is closed and the next begun.
    pub segment_rows: usize,
    /// Segments of similar size that compaction merges into one.
    pub merge_width: usize,
}

impl Sizes {
    /// With more rows than this in one file, a partition is sorted by an ordered index. Reading fewer
    /// costs less than keeping them in order would.
    pub fn unordered_rows(chunk_rows: usize) -> usize {
        chunk_rows / 2
    }
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            chunk_rows: 2048,
            inline_rows: 16 << 10,
            group_rows: 128 << 10,
            segment_rows: 8 << 20,
            merge_width: 8,
        }
    }
}
