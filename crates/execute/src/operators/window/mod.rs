//! Window functions over sorted rows, computed for many whole partitions at once.

mod calls;
mod frames;

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, RecordBatch, UInt64Array, make_comparator, new_empty_array,
};
use datafusion::arrow::compute::SortOptions;
use datafusion::execution::memory_pool::MemoryReservation;
use freshet_base::{Error, Result};
use freshet_types::batch_bytes;
use futures::{StreamExt, TryStreamExt, stream};

pub use self::calls::{Call, window_expr};
use self::frames::run_starts;
pub use self::frames::{Partitions, counts_months};
use super::{Batches, Operator, SortKey, Task, expanded, joined, steps};
use crate::classify;

/// The memory for the frames and the result of one call, for each row.
const BYTES_PER_RESULT: usize = 40;

/// Its input is sorted, and has each of the window's partitions in one of its own.
#[derive(Debug)]
pub struct Window {
    /// The places of the input's columns that the keys and the calls read. Those number them anew.
    pub read: Vec<usize>,
    pub partition_by: Vec<usize>,
    pub order_by: Vec<SortKey>,
    pub calls: Vec<Call>,
    /// The places of the input's columns that come out before the results.
    pub kept: Vec<usize>,
}

impl Operator for Window {
    fn run(self: Arc<Self>, task: Task) -> Result<Batches> {
        let batches = task.input(0)?.map_ok(Some).chain(stream::iter([Ok(None)]));
        let (mut held, memory) = (Vec::<RecordBatch>::new(), task.reservation());
        Ok(expanded(batches, move |batch| {
            let mut unfinished = None;
            if let Some(batch) = batch.filter(|batch| batch.num_rows() > 0) {
                let (start, rows) = (self.last_start(held.last(), &batch)?, batch.num_rows());
                memory.try_grow(batch_bytes(&batch)).map_err(classify)?;
                let Some(start) = start else {
                    held.push(batch);
                    return Ok(stream::empty().boxed());
                };
                held.extend((start > 0).then(|| batch.slice(0, start)));
                unfinished = Some(batch.slice(start, rows - start));
            }
            let whole = std::mem::replace(&mut held, Vec::from_iter(unfinished));
            self.evaluate(task.clone(), whole, memory.split(memory.size()))
        }))
    }
}

impl Window {
    /// The last row of `batch` at which a partition starts, given the batch `before` it.
    fn last_start(
        &self,
        before: Option<&RecordBatch>,
        batch: &RecordBatch,
    ) -> Result<Option<usize>> {
        let keys = self.partition_by.iter().map(|&key| self.read[key]);
        let columns = Vec::from_iter(keys.clone().map(|key| batch.column(key).clone()));
        if let [_, .., start, _] = run_starts(&columns, batch.num_rows())?[..] {
            return Ok(Some(start as usize));
        }
        for (key, before) in keys.filter_map(|key| Some((key, before?))) {
            let (old, new) = (before.column(key), batch.column(key));
            if make_comparator(old, new, SortOptions::default())?(old.len() - 1, 0).is_ne() {
                return Ok(Some(0));
            }
        }
        Ok(None)
    }

    /// The output for `batches`, which hold whole partitions.
    fn evaluate(
        &self,
        task: Task,
        batches: Vec<RecordBatch>,
        memory: MemoryReservation,
    ) -> Result<Batches> {
        let only = |places| batches.iter().map(move |batch| batch.project(places));
        let read = only(&self.read).collect::<Result<Vec<_>, _>>()?;
        let mut kept = only(&self.kept).collect::<Result<VecDeque<_>, _>>()?;
        let Some(first) = read.first() else { return Ok(stream::empty().boxed()) };
        let rows = joined(first.schema(), &read, &memory)?;
        memory.try_grow(rows.num_rows() * self.calls.len() * BYTES_PER_RESULT).map_err(classify)?;
        let partitions = Partitions::of(rows, self)?;
        let results = self.calls.iter().map(|call| {
            let pieces = call.evaluate(&partitions, memory.new_empty())?;
            Ok((new_empty_array(&call.returns), pieces))
        });
        let mut results = results.collect::<Result<Vec<_>>>()?;

        // The calls give pieces of different lengths, and a batch ends where any of them does.
        Ok(steps(move || {
            let (Some(batch), _paid) = (kept.pop_front(), &memory) else { return Ok(None) };
            let mut count = batch.num_rows();
            for (piece, rest) in &mut results {
                if piece.is_empty() {
                    *piece = rest.next().ok_or_else(|| Error::internal("a window is short"))??;
                }
                count = count.min(piece.len());
            }
            let mut columns = batch.slice(0, count).columns().to_vec();
            for (piece, _) in &mut results {
                columns.push(piece.slice(0, count));
                *piece = piece.slice(count, piece.len() - count);
            }
            if count < batch.num_rows() {
                kept.push_front(batch.slice(count, batch.num_rows() - count));
            }
            task.output(columns, count).map(Some)
        }))
    }
}

/// ROW_NUMBER without any keys, so many times. It holds no rows.
#[derive(Debug)]
pub struct Numbering {
    pub calls: usize,
}

impl Operator for Numbering {
    fn run(self: Arc<Self>, task: Task) -> Result<Batches> {
        let (input, mut next) = (task.input(0)?, 1);
        let number = move |batch: Result<RecordBatch>| {
            let (_, mut columns, rows) = batch?.into_parts();
            let numbers: ArrayRef =
                Arc::new(UInt64Array::from_iter_values(next..next + rows as u64));
            next += rows as u64;
            columns.extend(std::iter::repeat_n(numbers, self.calls));
            task.output(columns, rows)
        };
        Ok(input.map(number).boxed())
    }
}
