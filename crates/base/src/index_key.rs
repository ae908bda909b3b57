//! What an index is on. A plain one finds the rows that have a key. An ordered one also sorts them.

use serde::{Deserialize, Serialize};

use crate::ColumnId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

impl Direction {
    /// The order of extents, in which a NULL reaches nothing.
    pub const OF_EXTENTS: Self = Self { descending: false, nulls_first: true };
}

/// How an index uses its columns. The first name a partition, the next sort its rows, and the last may
/// be an *extent*: the end of an interval that starts at the sorted value. By default all name the
/// partition, which makes a plain index.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyOrder {
    /// One for each column that sorts.
    pub directions: Vec<Direction>,
    pub has_extent: bool,
}

impl KeyOrder {
    pub fn is_plain(&self) -> bool {
        self.directions.is_empty()
    }

    /// Those of the index's `columns` that name a partition.
    pub fn partition<'a, T>(&self, columns: &'a [T]) -> &'a [T] {
        &columns[..columns.len() - self.directions.len() - usize::from(self.has_extent)]
    }

    /// Those of the index's `columns` that sort.
    pub fn keys(&self, columns: &[usize]) -> Vec<(usize, Direction)> {
        let sorting = columns[self.partition(columns).len()..].iter().copied();
        sorting.zip(self.directions.iter().copied()).collect()
    }

    pub fn extent(&self, columns: &[usize]) -> Option<(usize, Direction)> {
        Some((*columns.last().filter(|_| self.has_extent)?, Direction::OF_EXTENTS))
    }
}

/// An index of a table, as the catalog lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum IndexKey {
    Plain(Vec<ColumnId>),
    Ordered { columns: Vec<ColumnId>, order: KeyOrder },
}

impl IndexKey {
    pub fn new(columns: Vec<ColumnId>, order: &KeyOrder) -> Self {
        if order.is_plain() {
            Self::Plain(columns)
        } else {
            Self::Ordered { columns, order: order.clone() }
        }
    }

    pub fn columns(&self) -> &[ColumnId] {
        let (Self::Plain(columns) | Self::Ordered { columns, .. }) = self;
        columns
    }

    pub fn order(&self) -> KeyOrder {
        match self {
            Self::Plain(_) => KeyOrder::default(),
            Self::Ordered { order, .. } => order.clone(),
        }
    }
}
