//! The rows that some stretches or partitions have at one time, in order, with the results of the calls.

use std::iter;
use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use freshet_base::{Error, Result};
use freshet_execute::{Partitions, with_checkpoints};
use freshet_types::{Weighted, batch_of, take_rows};

use super::Window;
use crate::Resources;
use crate::sorted::Sorted;

pub struct Sequence {
    /// A row is there once for each of its copies.
    pub partitions: Partitions,
    /// The rows of each partition of the [`Sorted`] that this is made from.
    pub ranges: Vec<Range<usize>>,
    pub results: Vec<ArrayRef>,
}

impl Sequence {
    pub fn new(
        window: &Window,
        sorted: &Sorted,
        time: usize,
        resources: &Resources,
    ) -> Result<Self> {
        let counts = sorted.entries.iter().map(|entry| usize::try_from(entry.copies[time]));
        let length = counts.sum::<Result<usize, _>>().map_err(|_| Error::row_missing())?;
        resources.hold_rows(length as u64)?;
        let mut rows = Vec::with_capacity(length);
        let range = |partition| {
            let start = rows.len();
            for entry in sorted.entries_of(partition) {
                rows.extend(iter::repeat_n(entry.row, entry.copies[time] as usize));
            }
            start..rows.len()
        };
        let ranges = Vec::from_iter((0..sorted.partitions.len()).map(range));
        let mut starts =
            Vec::from_iter([0].into_iter().chain(ranges.iter().map(|rows| rows.end as u32)));
        starts.dedup();
        resources.check_room(sorted.rows.columns(), &rows)?;
        let partitions = Partitions::new(
            take_rows(&sorted.rows, rows)?,
            starts,
            window.order.keys.iter().copied(),
        );
        let results =
            window.calls.iter().map(|call| call.compiled.results(&partitions, resources.scratch()));
        let results =
            with_checkpoints(&resources.executor.interrupt, || results.collect::<Result<_>>())?;
        Ok(Self { partitions, ranges, results })
    }

    pub fn all(&self, schema: &SchemaRef) -> Result<Weighted> {
        let rows = &self.partitions.rows;
        Ok(Weighted::uniform(
            batch_of(schema.clone(), [rows.columns(), &self.results].concat(), rows.num_rows())?,
            1,
        ))
    }

    /// The rows at `places`, each with its results.
    pub fn some(&self, schema: &SchemaRef, places: Vec<u32>, weight: i64) -> Result<Weighted> {
        let (all, places) = (self.all(schema)?.rows, UInt32Array::from(places));
        Ok(Weighted::uniform(
            batch_of(schema.clone(), take_arrays(all.columns(), &places, None)?, places.len())?,
            weight,
        ))
    }
}
