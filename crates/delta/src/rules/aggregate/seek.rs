//! The new extreme or percentile of a large group, from the rows that are next in the order of its values.
//!
//! An extreme is the first value that is left. A percentile keeps a [`Pivot`], which says how many values
//! are below it, and so where each of its neighbours is. For a median:
//!
//! ```text
//! had 1 3 (5) 7 9, with two below it     +(8) +(8)     the fourth of seven is the next after 5, so 7
//! ```

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, UInt32Array};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{Decimal128Type, Float64Type};
use freshet_base::{Error, Result};
use freshet_execute::function::Maintenance;
use freshet_types::percentile::{Percentile, Pivot};
use freshet_types::rank::{Rank, float_order};
use freshet_types::{KeyHash, KeyMap, take};

use super::measure::{Grouped, Measure};
use crate::Bag;
use crate::sorted::{AFTER, Entry};
use crate::step::Step;
use crate::stretch::{END, START, Seeker, Stretches};

/// The change has probably deleted some of the first rows that are read.
const FIRST_MARGIN: usize = 4;

pub struct Seek<'a> {
    pub step: &'a Step<'a>,
    pub measure: &'a Measure,
    pub seeker: &'a Seeker,
    pub keys: &'a [usize],
    pub change: &'a Grouped,
}

/// New values of a measure, in pieces. Each has the numbers of its groups.
#[derive(Default)]
pub struct Found(Vec<(Vec<usize>, ArrayRef)>);

impl Found {
    /// `folded`, which has a value for each group, with these for theirs.
    pub fn in_place_of(self, folded: ArrayRef) -> Result<ArrayRef> {
        if self.0.is_empty() {
            return Ok(folded);
        }
        let (mut arrays, mut picks) =
            (vec![&*folded], Vec::from_iter((0..folded.len()).map(|group| (0, group))));
        for (groups, values) in &self.0 {
            groups.iter().enumerate().for_each(|(row, &group)| picks[group] = (arrays.len(), row));
            arrays.push(values);
        }
        Ok(interleave(&arrays, &picks)?)
    }
}

impl Seek<'_> {
    /// The new values for those of the `lost` groups that are large, which are then lost no longer.
    pub fn large_groups(
        &self,
        hashes: &[KeyHash],
        old: &ArrayRef,
        lost: &mut [bool],
    ) -> Result<Found> {
        let candidates = Vec::from_iter((0..lost.len()).filter(|&group| lost[group]));
        let are_large = self
            .seeker
            .are_large(self.step, &Vec::from_iter(candidates.iter().map(|&group| hashes[group])))?;
        let large = candidates.into_iter().zip(are_large).filter(|(_, is_large)| *is_large);
        let groups: KeyMap<usize> = large.map(|(group, _)| (hashes[group], group)).collect();
        groups.values().for_each(|&group| lost[group] = false);
        match self.measure.maintenance {
            _ if groups.is_empty() => Ok(Found::default()),
            Maintenance::Percentile(percentile) => self.percentiles(percentile, &groups, old),
            _ => self.extremes(&groups),
        }
    }

    fn extremes(&self, groups: &KeyMap<usize>) -> Result<Found> {
        let (order, change) =
            (self.measure.order_within(self.keys), Bag::from_iter([self.change.rows.clone()]));
        let (hashes, mut found) = (Vec::from_iter(groups.keys().copied()), Found::default());
        let mut stretches =
            Stretches::from_start(self.seeker, &order, &hashes, FIRST_MARGIN).cutting_ties();
        while let Some(sorted) = stretches.read(self.step, &change)? {
            let first = |place| {
                sorted
                    .entries_of(place)
                    .iter()
                    .find(|entry| entry.copies[AFTER] > 0)
                    .map(|entry| entry.row)
            };
            (0..sorted.partitions.len())
                .filter(|&place| first(place).is_none())
                .for_each(|place| stretches.widen(place, END));
            let settled = stretches
                .settle()
                .into_iter()
                .map(|(place, stretch)| (groups[&stretch.partition], first(place)));
            let (groups, rows): (Vec<_>, Vec<_>) = settled.unzip();
            found.0.push((
                groups,
                take(sorted.rows.column(self.measure.column), &UInt32Array::from(rows))?,
            ));
        }
        Ok(found)
    }

    fn percentiles(
        &self,
        percentile: Percentile,
        groups: &KeyMap<usize>,
        old: &ArrayRef,
    ) -> Result<Found> {
        let mut pivots = self.counted_anew(old)?;
        let mut points = Vec::new();
        for (&hash, &group) in groups {
            let Pivot { count, below, ties, values } = &mut pivots[group];
            if *count > 0
                && percentile
                    .places(*count)
                    .0
                    .iter()
                    .any(|place| !(*below..*below + *ties).contains(place))
            {
                points.push((hash, Rank::of_integer(values[0])));
            }
            values[1] = values[0];
        }
        let (order, change) =
            (self.measure.order_within(self.keys), Bag::from_iter([self.change.rows.clone()]));
        let mut stretches = Stretches::around(self.seeker, &order, points, [FIRST_MARGIN; 2]);
        while let Some(sorted) = stretches.read(self.step, &change)? {
            let number = numbers(sorted.rows.column(self.measure.column));
            for (place, (hash, _)) in sorted.partitions.iter().enumerate() {
                let pivot = &mut pivots[groups[hash]];
                match moved(*pivot, percentile, sorted.entries_of(place), &number) {
                    Ok(moved) => *pivot = moved,
                    Err(side) if stretches.all[place].is_open(side) => stretches.widen(place, side),
                    Err(_) => return Err(Error::row_missing()),
                }
            }
            stretches.settle();
        }
        let values = BinaryArray::from_iter(groups.values().map(|&group| pivots[group].to_bytes()));
        Ok(Found(vec![(groups.values().copied().collect(), Arc::new(values))]))
    }

    /// The `old` pivot of each group, with the counts that it has after the change. A group without
    /// numbers has them all about zero.
    fn counted_anew(&self, old: &ArrayRef) -> Result<Vec<Pivot>> {
        let pivots = old
            .as_binary::<i32>()
            .iter()
            .map(|bytes| bytes.map_or(Ok(Pivot::default()), Pivot::from_bytes));
        let mut pivots = pivots.collect::<Result<Vec<_>>>()?;
        let number = numbers(self.change.rows.rows.column(self.measure.column));
        for (row, group, weight) in self.measure.terms(self.change) {
            let (pivot, number) = (&mut pivots[group], number(row));
            pivot.count += weight;
            pivot.below += weight * i64::from(number < Some(pivot.values[0]));
            pivot.ties += weight * i64::from(number == Some(pivot.values[0]));
        }
        Ok(pivots)
    }
}

/// The pivot at the `percentile`, given the `entries` around an `old` one that has its new counts. Or
/// else the side on which they end too early.
fn moved(
    old: Pivot,
    percentile: Percentile,
    entries: &[Entry],
    number: impl Fn(usize) -> Option<i128>,
) -> Result<Pivot, usize> {
    // Each number, with how often it is there.
    let runs = entries.chunk_by(|a, b| a.peers == b.peers).filter_map(|ties| {
        Some((
            number(ties[0].row as usize)?,
            ties.iter().map(|entry| entry.copies[AFTER]).sum::<i64>(),
        ))
    });
    let runs = Vec::from_iter(runs);
    let start = old.below
        - runs
            .iter()
            .filter(|(number, _)| *number < old.values[0])
            .map(|(_, ties)| ties)
            .sum::<i64>();
    let at = |place: i64| {
        let mut end = start;
        let found = runs.iter().find(|(_, ties)| {
            end += ties;
            place < end
        });
        if place < start {
            Err(START)
        } else {
            found.map(|&(number, ties)| (number, end - ties, ties)).ok_or(END)
        }
    };
    let [first, second] = percentile.places(old.count).0;
    let ((first, below, ties), (second, ..)) = (at(first)?, at(second)?);
    Ok(Pivot { count: old.count, below, ties, values: [first, second] })
}

/// Reads a column by row, as a [`Pivot`] holds its numbers.
fn numbers(column: &ArrayRef) -> impl Fn(usize) -> Option<i128> {
    move |row| {
        column.is_valid(row).then(|| match column.as_primitive_opt::<Float64Type>() {
            Some(floats) => float_order(floats.value(row).to_bits() as i64).into(),
            None => column.as_primitive::<Decimal128Type>().value(row),
        })
    }
}
