//! Streams. A stream is an offset in the history of its source, and stores no row.

use std::sync::Arc;

use freshet_base::{Code, Error, Information, ObjectId, ObjectKind, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Catalog, Definition, Object, Progress};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub source: ObjectId,
    /// The source itself, or the tables under a view.
    pub tables: Vec<ObjectId>,
    pub information: Information,
    /// Its offset until it is first consumed.
    pub starts_at: Timestamp,
    /// Until then it shows the rows from before that too.
    pub shows_initial_rows: bool,
}

/// A statement has read `stream` up to `to`.
#[derive(Clone, Copy, Debug)]
pub struct StreamRead {
    pub stream: ObjectId,
    /// As [`Progress::offset`] had it.
    pub from: Option<Timestamp>,
    pub to: Timestamp,
}

impl StreamRead {
    pub(crate) fn consume(
        &self,
        progress: Option<&Arc<Progress>>,
    ) -> Result<(ObjectId, Arc<Progress>)> {
        if progress.and_then(|progress| progress.offset) != self.from {
            let message = "Another transaction has consumed the same stream. Try again.";
            return Err(Error::new(Code::CONFLICT, message));
        }
        Ok((self.stream, Arc::new(Progress { offset: Some(self.to), ..Progress::default() })))
    }
}

impl Object {
    pub fn as_stream(&self) -> Result<&Stream> {
        match &self.definition {
            Definition::Stream(stream) => Ok(stream),
            _ => Err(self.is_not(ObjectKind::Stream)),
        }
    }
}

impl Catalog {
    /// `None` until the stream is first consumed.
    pub fn consumed_offset(&self, stream: ObjectId) -> Option<Timestamp> {
        self.progress(stream)?.offset
    }
}
