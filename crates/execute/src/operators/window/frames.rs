//! Where the partitions, the peers and the frames of sorted rows start and end.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, make_comparator};
use datafusion::arrow::compute::kernels::numeric::{add, sub};
use datafusion::arrow::compute::{SortColumn, SortOptions, partition};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::window_state::WindowFrameContext;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use freshet_base::Result;

use super::Window;

/// Whole partitions of a window, one after the other.
pub struct Partitions {
    pub rows: RecordBatch,
    starts: Vec<u32>,
    order_by: Vec<ArrayRef>,
    options: Vec<SortOptions>,
    peer_starts: OnceCell<Result<Vec<u32>>>,
}

/// The rows at which any of `columns` changes, from the first row on, and then their number.
pub fn run_starts(columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
    let runs = if columns.is_empty() { Vec::new() } else { partition(columns)?.ranges() };
    let later = runs.into_iter().skip(1).map(|run| run.start as u32);
    Ok([0].into_iter().chain(later).chain([rows as u32]).collect())
}

fn runs(starts: &[u32]) -> impl Iterator<Item = Range<u32>> {
    starts.windows(2).map(|ends| ends[0]..ends[1])
}

impl Partitions {
    /// Each of `starts` is a later row than the one before, and the last is the number of rows.
    pub fn new(
        rows: RecordBatch,
        starts: Vec<u32>,
        keys: impl Iterator<Item = (usize, SortOptions)>,
    ) -> Self {
        let (order_by, options) =
            keys.map(|(place, options)| (rows.column(place).clone(), options)).unzip();
        Self { rows, starts, order_by, options, peer_starts: OnceCell::new() }
    }

    pub(super) fn of(rows: RecordBatch, window: &Window) -> Result<Self> {
        let keys = Vec::from_iter(window.partition_by.iter().map(|&key| rows.column(key).clone()));
        let starts = run_starts(&keys, rows.num_rows())?;
        Ok(Self::new(rows, starts, window.order_by.iter().map(|key| (key.column, key.options))))
    }

    pub(super) fn one(rows: RecordBatch, keys: Vec<SortColumn>) -> Self {
        let (order_by, options) =
            keys.into_iter().map(|key| (key.values, key.options.unwrap_or_default())).unzip();
        Self {
            starts: vec![0, rows.num_rows() as u32],
            rows,
            order_by,
            options,
            peer_starts: OnceCell::new(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = Range<u32>> {
        runs(&self.starts)
    }

    /// What `value` gives for each row and its partition.
    pub fn map<T>(&self, mut value: impl FnMut(u32, &Range<u32>) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.rows.num_rows());
        self.all().for_each(|rows| values.extend(rows.clone().map(|row| value(row, &rows))));
        values
    }

    /// What `value` gives for each row, its partition, and the rows that tie with it.
    pub fn map_with_peers<T>(
        &self,
        mut value: impl FnMut(u32, &Range<u32>, Range<u32>) -> T,
    ) -> Result<Vec<T>> {
        let starts = || run_starts(&self.order_by, self.rows.num_rows());
        let starts = self.peer_starts.get_or_init(starts).as_ref().map_err(Clone::clone)?;
        let mut run = 0;
        Ok(self.map(|row, partition| {
            run += usize::from(starts[run + 1] <= row);
            let peers = starts[run].max(partition.start)..starts[run + 1].min(partition.end);
            value(row, partition, peers)
        }))
    }

    /// The frame of each row. An end moves back only if the frame [counts months](counts_months).
    pub fn frames(&self, frame: &WindowFrame) -> Result<Vec<Range<u32>>> {
        if counts_months(frame) {
            return self.frames_of_months(frame);
        }
        let is_rows = frame.units == WindowFrameUnits::Rows;
        let offset = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::CurrentRow => Some(0),
            WindowFrameBound::Preceding(rows) => distance(rows, is_rows).map(|rows| -rows),
            WindowFrameBound::Following(rows) => distance(rows, is_rows),
        };
        let Some((first, last)) = offset(&frame.start_bound).zip(offset(&frame.end_bound)) else {
            return self.measured_frames(frame);
        };
        let around = |current: Range<u32>, partition: &Range<u32>| {
            let within = |row: i64| row.clamp(partition.start.into(), partition.end.into()) as u32;
            let start = within(i64::from(current.start) + first);
            start..within(i64::from(current.end) + last).max(start)
        };
        match is_rows {
            true => Ok(self.map(|row, partition| around(row..row + 1, partition))),
            false => self.map_with_peers(|_, partition, peers| around(peers, partition)),
        }
    }

    fn frames_of_months(&self, frame: &WindowFrame) -> Result<Vec<Range<u32>>> {
        let starts = self.first_rows_past(&frame.start_bound, Ordering::Less)?;
        let ends = self.first_rows_past(&frame.end_bound, Ordering::Equal)?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect())
    }

    /// For each row, the first of its partition whose key compares with `bound` as more than `order`.
    fn first_rows_past(&self, bound: &WindowFrameBound, order: Ordering) -> Result<Vec<u32>> {
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        let (keys, options) = (&self.order_by[0], self.options[0]);
        let limits = match (bound, options.descending) {
            (Preceding(_), _) if bound.is_unbounded() => return Ok(self.map(|_, rows| rows.start)),
            (Following(_), _) if bound.is_unbounded() => return Ok(self.map(|_, rows| rows.end)),
            (CurrentRow, _) => keys.clone(),
            (Preceding(span), false) | (Following(span), true) => sub(keys, &span.to_scalar()?)?,
            (Following(span), false) | (Preceding(span), true) => add(keys, &span.to_scalar()?)?,
        };
        let (compare, places) =
            (make_comparator(keys, &limits, options)?, Vec::from_iter(0..keys.len()));
        Ok(self.map(|row, rows| {
            let others = &places[rows.start as usize..rows.end as usize];
            rows.start
                + others.partition_point(|&other| compare(other, row as usize) <= order) as u32
        }))
    }

    /// The frames of another RANGE with an offset, which DataFusion finds.
    fn measured_frames(&self, frame: &WindowFrame) -> Result<Vec<Range<u32>>> {
        let (frame, mut frames) = (Arc::new(frame.clone()), Vec::new());
        for rows in self.all() {
            let keys = self.order_by.iter().map(|key| key.slice(rows.start as usize, rows.len()));
            let (keys, mut last) = (Vec::from_iter(keys), 0..0);
            let mut context = WindowFrameContext::new(frame.clone(), self.options.clone());
            for row in 0..rows.len() {
                last = context.calculate_range(&keys, &last, rows.len(), row)?;
                let start = rows.start + last.start as u32;
                frames.push(start..start + last.len() as u32);
            }
        }
        Ok(frames)
    }
}

/// A month before 30 March at noon is later than a month before 31 March at dawn. DataFusion assumes
/// that a frame never moves back, so it cannot be given such a frame.
pub fn counts_months(frame: &WindowFrame) -> bool {
    use WindowFrameBound::{Following, Preceding};
    [&frame.start_bound, &frame.end_bound].into_iter().any(|bound| {
        matches!(bound, Preceding(span) | Following(span) if matches!(span, ScalarValue::IntervalMonthDayNano(Some(_))))
    })
}

/// The rows that an offset stands for, if it counts rows or is UNBOUNDED.
fn distance(offset: &ScalarValue, counts_rows: bool) -> Option<i64> {
    match offset {
        _ if offset.is_null() => Some(u32::MAX.into()),
        ScalarValue::UInt64(Some(rows)) if counts_rows => Some((*rows).min(u32::MAX.into()) as i64),
        _ => None,
    }
}
