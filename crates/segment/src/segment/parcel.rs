//! Segments on their way between processes.

use std::sync::Arc;

use freshet_base::{Result, SegmentId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Custody, Home, Segment};
use crate::SegmentFolder;

/// What a catalog knows of a segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub id: SegmentId,
    pub bytes: u64,
    rows: u32,
    home: Home,
    committed_at: Option<Timestamp>,
    checksums: Vec<u8>,
}

/// All that a process with the same bucket needs to read a segment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Parcel {
    label: Label,
    inline: Option<Vec<u8>>,
}

impl Segment {
    pub fn label(&self) -> Result<Label> {
        let Self { id, bytes, rows, home, .. } = *self;
        Ok(Label {
            id,
            bytes,
            rows,
            home,
            committed_at: self.committed_at.get().copied(),
            checksums: self.checksums()?.into(),
        })
    }

    pub fn parcel(&self) -> Result<Parcel> {
        let inline = (self.home == Home::Inline).then(|| self.inline_bytes()).transpose()?;
        Ok(Parcel { label: self.label()?, inline: inline.map(Vec::from) })
    }
}

impl Label {
    fn open(&self, folder: &Arc<SegmentFolder>, id: SegmentId, custody: Custody) -> Arc<Segment> {
        let segment = Segment::committed(folder, id, self.rows, self.bytes, self.home);
        *segment.custody.lock() = custody;
        if let Some(at) = self.committed_at {
            segment.committed_at.get_or_init(|| at);
        }
        segment
    }
}

impl Parcel {
    /// For reading. The file stays its sender's.
    pub fn borrow(self, folder: &Arc<SegmentFolder>) -> Arc<Segment> {
        self.open(folder, Custody::Lent)
    }

    /// For a segment that its writer has handed over. The file goes unless it is committed.
    pub fn adopt(self, folder: &Arc<SegmentFolder>) -> Arc<Segment> {
        self.open(folder, |checksums| Custody::OwnFiles(Vec::new(), checksums))
    }

    fn open(
        self,
        folder: &Arc<SegmentFolder>,
        of_file: fn(bytes::Bytes) -> Custody,
    ) -> Arc<Segment> {
        let Self { label, inline } = self;
        let custody = inline.map_or_else(
            || of_file(label.checksums.clone().into()),
            |bytes| Custody::OwnBytes(bytes.into()),
        );
        label.open(folder, label.id, custody)
    }
}
