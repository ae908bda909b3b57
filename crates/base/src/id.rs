//! Identities. None is used twice in one store.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result};

/// A catalog object, or one of a dynamic table's helper tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentId(pub i64);

/// A column within its table. Segments know columns by id, never by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub u32);

impl ColumnId {
    /// The hidden column with the id that a row keeps through UPDATE and compaction.
    pub const ROW_ID: Self = Self(0);

    /// The hidden column with the time of a row's commit. Only compaction has to store it.
    pub const ROW_TIME: Self = Self(u32::MAX - 1);

    /// The id of the column at `index` in a newly made table.
    pub fn nth(index: usize) -> Self {
        Self(index as u32 + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct QueryId(uuid::Uuid);

impl QueryId {
    pub fn random() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)?;
        Ok(Self(uuid::Builder::from_random_bytes(bytes).into_uuid()))
    }
}

impl fmt::Display for QueryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<QueryId> for String {
    fn from(id: QueryId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for QueryId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let invalid = |_| Error::new(Code::BAD_ARGUMENT, format!("'{text}' is not a query id."));
        text.parse().map(Self).map_err(invalid)
    }
}
