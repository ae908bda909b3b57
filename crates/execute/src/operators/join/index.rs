//! Finds the rows of a join's build side that a row of the other side may match.
//!
//! The build rows are put in an order in which those candidates are always one run. Rows with equal
//! keys are together. For a band or an ASOF join, each such group is sorted too.

use std::cmp::Ordering;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, make_comparator};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::logical_expr::Operator;
use freshet_base::{Error, Result};

use super::{Join, Key, Search};
use crate::operators::keys::{KeyNumbers, NO_NUMBER};
use crate::operators::order::sorted;
use crate::operators::{Integers, SortKey};

/// The memory of an index and of making it, for each row.
pub const BYTES_PER_ROW: usize = 56;

pub struct Index {
    groups: KeyNumbers,
    /// The place in `order` at which each group starts, and then the end of the last.
    starts: Vec<u32>,
    pub order: Vec<u32>,
    /// No probe row has more than one candidate.
    pub is_unique: bool,
    /// For a band, the lower bound at each place of `order`. They rise within a group.
    lows: Vec<i64>,
    /// For a band, the greatest upper bound in the group up to each place of `order`.
    highs: Vec<i64>,
}

impl Index {
    pub fn new(join: &Join, rows: &RecordBatch, threads: usize) -> Result<Self> {
        let keys = Vec::from_iter(join.keys.iter().map(|key| rows.column(key.build).clone()));
        let (groups, mut numbers) = KeyNumbers::of_all(&keys, rows.num_rows())?;
        // A row with a NULL that matches nothing is in no group, so a probe finds no candidate.
        let compared = join.keys.iter().filter(|key| !key.nulls_match).chain(join.search.columns());
        for nulls in compared.filter_map(|key| rows.column(key.build).nulls()) {
            (!nulls.inner()).set_indices().for_each(|row| numbers[row] = NO_NUMBER);
        }
        // A counting sort by group. Each group's start moves to its end as the group is filled.
        let mut starts = vec![0_u32; groups.count + 2];
        for &group in numbers.iter().filter(|&&group| group != NO_NUMBER) {
            starts[group as usize + 2] += 1;
        }
        (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let mut order = vec![0; starts[groups.count + 1] as usize];
        for row in sorted(rows, &join.search.sort_keys(), threads)? {
            let group = numbers[row as usize];
            if group != NO_NUMBER {
                let next = &mut starts[group as usize + 1];
                order[*next as usize] = row;
                *next += 1;
            }
        }
        starts.pop();

        let (mut lows, mut highs) = (Vec::new(), Vec::new());
        if let Search::Band { low, high } = &join.search {
            let in_order = |bound: &Option<Key>| match bound {
                Some(key) => integers(rows.column(key.build))
                    .map(|values| Vec::from_iter(order.iter().map(|&row| values[row as usize]))),
                None => Ok(Vec::new()),
            };
            (lows, highs) = (in_order(low)?, in_order(high)?);
            for group in starts.windows(2).filter(|_| high.is_some()) {
                let places = (group[0] as usize..group[1] as usize).skip(1);
                places.for_each(|place| highs[place] = highs[place].max(highs[place - 1]));
            }
        }
        let is_unique = matches!(join.search, Search::Closest { .. })
            || starts.windows(2).fold(true, |all, group| all & (group[1] - group[0] <= 1));
        Ok(Self { groups, starts, order, is_unique, lows, highs })
    }

    /// For each row of `probe`, the places in `order` of its candidates among the rows of `build`.
    pub fn candidates(
        &self,
        join: &Join,
        build: &RecordBatch,
        probe: &RecordBatch,
    ) -> Result<Vec<Range<u32>>> {
        let keys = Vec::from_iter(join.keys.iter().map(|key| probe.column(key.probe).clone()));
        let run = |group: u32| match group {
            NO_NUMBER => 0..0,
            _ => self.starts[group as usize]..self.starts[group as usize + 1],
        };
        let mut runs =
            Vec::from_iter(self.groups.find(&keys, probe.num_rows())?.into_iter().map(run));
        for nulls in join.search.columns().filter_map(|key| probe.column(key.probe).nulls()) {
            (!nulls.inner()).set_indices().for_each(|row| runs[row] = 0..0);
        }
        match &join.search {
            Search::All => {}
            Search::Band { low, high } => {
                if let Some(key) = low {
                    let values = integers(probe.column(key.probe))?;
                    for (run, &value) in runs.iter_mut().zip(&values) {
                        run.end = first_not(&self.lows, run, |&low| low <= value);
                    }
                }
                if let Some(key) = high {
                    let values = integers(probe.column(key.probe))?;
                    for (run, &value) in runs.iter_mut().zip(&values) {
                        run.start = first_not(&self.highs, run, |&high| high < value);
                    }
                }
            }
            Search::Closest { time, operator, .. } => {
                let (ours, theirs) = (build.column(time.build), probe.column(time.probe));
                let compare = make_comparator(ours, theirs, direction(*operator))?;
                let is_strict = matches!(operator, Operator::Lt | Operator::Gt);
                let latest = if is_strict { Ordering::Less } else { Ordering::Equal };
                for (row, run) in runs.iter_mut().enumerate() {
                    let qualifies = |&other: &u32| compare(other as usize, row) <= latest;
                    let end = first_not(&self.order, run, qualifies);
                    *run = end.saturating_sub(1).max(run.start)..end;
                }
            }
        }
        Ok(runs)
    }
}

impl Search {
    fn columns(&self) -> impl Iterator<Item = &Key> {
        let keys = match self {
            Self::All => [None, None],
            Self::Band { low, high } => [low.as_ref(), high.as_ref()],
            Self::Closest { time, .. } => [Some(time), None],
        };
        keys.into_iter().flatten()
    }

    fn sort_keys(&self) -> Vec<SortKey> {
        let ascending = |column| SortKey { column, options: SortOptions::new(false, true) };
        match self {
            Self::Closest { time, operator, ties } => {
                let time = SortKey { column: time.build, options: direction(*operator) };
                [time].into_iter().chain(ties.iter().copied().map(ascending)).collect()
            }
            _ => self.columns().take(1).map(|key| ascending(key.build)).collect(),
        }
    }
}

/// The order in which the closest row for `probe operator build` is the last that qualifies.
fn direction(operator: Operator) -> SortOptions {
    SortOptions::new(matches!(operator, Operator::Lt | Operator::LtEq), true)
}

/// The first place of `run` whose value fails `test`, which all values before it pass.
fn first_not<T>(values: &[T], run: &Range<u32>, test: impl Fn(&T) -> bool) -> u32 {
    run.start + values[run.start as usize..run.end as usize].partition_point(test) as u32
}

fn integers(column: &ArrayRef) -> Result<ScalarBuffer<i64>> {
    Integers::values_of(column).ok_or_else(|| Error::internal("a band has no integers"))
}
