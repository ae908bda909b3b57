//! From the results of a call within a stretch to its true results, given those of one row, the *anchor*.
//!
//! ```text
//! n                    4    1    2        a running sum, anchored at the first row
//! within the stretch   4    5    7
//! true               104  105  107
//! ```

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Int64Array, UInt64Array, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, interleave};
use datafusion::arrow::datatypes::{DataType, Int64Type, UInt64Type};
use freshet_base::Result;
use freshet_types::FloatSum;

use crate::rules::aggregate::{exact_sums, unscaled};

#[derive(Clone, Copy, Debug)]
pub struct Carry {
    /// The side on which the call's frames go on to the end of the partition.
    pub side: usize,
    pub combination: Combination,
}

/// How a row's own result within a stretch goes together with what is carried from beyond it.
#[derive(Clone, Copy, Debug)]
pub enum Combination {
    Sum,
    Extreme { is_greatest: bool },
    Carried,
    CarriedUnlessNull,
    OwnUnlessNull,
}

#[derive(Clone, Copy)]
pub struct Anchor {
    /// Its place among the rows of the stretches, and that of its note.
    pub row: usize,
    pub note: usize,
}

impl Combination {
    /// `own` with each row that has an anchor corrected by that one's result in `noted`.
    pub fn apply(
        self,
        own: &ArrayRef,
        noted: &ArrayRef,
        anchors: &[Option<Anchor>],
    ) -> Result<ArrayRef> {
        let takes_carried: Box<dyn Fn(usize, usize) -> bool> = match self {
            Self::Sum => return sums(own, noted, anchors),
            Self::Extreme { is_greatest } => {
                let compare = make_comparator(own, noted, SortOptions::new(is_greatest, false))?;
                Box::new(move |row, note| compare(row, note).is_gt())
            }
            Self::Carried => Box::new(|_, _| true),
            Self::CarriedUnlessNull => Box::new(|_, note| noted.is_valid(note)),
            Self::OwnUnlessNull => Box::new(|row, _| own.is_null(row)),
        };
        let pick = |(row, anchor): (usize, &Option<Anchor>)| match anchor {
            Some(anchor) if takes_carried(row, anchor.note) => (1, anchor.note),
            _ => (0, row),
        };
        Ok(interleave(&[own, noted], &Vec::from_iter(anchors.iter().enumerate().map(pick)))?)
    }
}

fn sums(own: &ArrayRef, noted: &ArrayRef, anchors: &[Option<Anchor>]) -> Result<ArrayRef> {
    let rows = anchors.iter().copied().enumerate();
    Ok(match own.data_type() {
        DataType::UInt64 => {
            let [own, noted] =
                [own, noted].map(|ranks| ranks.as_primitive::<UInt64Type>().values());
            let rank = |(row, anchor): (usize, Option<Anchor>)| {
                own[row] + anchor.map_or(0, |at| noted[at.note].wrapping_sub(own[at.row]))
            };
            Arc::new(UInt64Array::from_iter_values(rows.map(rank)))
        }
        DataType::Int64 => {
            let [own, noted] =
                [own, noted].map(|counts| counts.as_primitive::<Int64Type>().values());
            let count = |(row, anchor): (usize, Option<Anchor>)| {
                own[row] + anchor.map_or(0, |at| noted[at.note] - own[at.row])
            };
            Arc::new(Int64Array::from_iter_values(rows.map(count)))
        }
        DataType::Binary => {
            let [own, noted] = [own, noted].map(|sums| sums.as_binary::<i32>());
            let sum = |(row, anchor): (usize, Option<Anchor>)| {
                let mut sum = FloatSum::from_bytes(own.value(row))?;
                if let Some(at) = anchor {
                    sum.merge(&FloatSum::from_bytes(noted.value(at.note))?);
                    sum.merge(&FloatSum::from_bytes(own.value(at.row))?.negated());
                }
                Ok(sum.to_bytes())
            };
            Arc::new(BinaryArray::from_iter_values(rows.map(sum).collect::<Result<Vec<_>>>()?))
        }
        exact => {
            let (of_own, of_noted) = (unscaled(own), unscaled(noted));
            let own = |row| own.is_valid(row).then(|| of_own(row));
            let sum = |(row, anchor): (usize, Option<Anchor>)| match anchor
                .filter(|at| noted.is_valid(at.note))
            {
                Some(at) => Some(
                    own(row).unwrap_or_default() + of_noted(at.note)
                        - own(at.row).unwrap_or_default(),
                ),
                None => own(row),
            };
            exact_sums(rows.map(sum), exact)?
        }
    })
}
