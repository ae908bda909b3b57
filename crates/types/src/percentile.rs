//! Where a percentile is among sorted numbers, and what a refresh keeps in order to follow it.

use freshet_base::{Error, Result};
use serde::{Deserialize, Serialize};

/// A fraction is held as a multiple of `1 / WHOLE`, so that 0.3 of ten rows is exactly three.
pub const WHOLE: i128 = 10_i128.pow(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Percentile {
    pub fraction: i128,
    pub descending: bool,
    /// It is one of the numbers, and never between two.
    pub is_discrete: bool,
}

impl Percentile {
    /// The two of `count` numbers that it is between, by their places from the least, and its fraction
    /// of the way from the first to the second. There must be a number.
    pub fn places(self, count: i64) -> ([i64; 2], i128) {
        let (steps, beyond) = match i128::from(count) {
            count if self.is_discrete => {
                (((self.fraction * count + WHOLE - 1) / WHOLE - 1).max(0), 0)
            }
            count => (self.fraction * (count - 1) / WHOLE, self.fraction * (count - 1) % WHOLE),
        };
        let places = [steps as i64, steps as i64 + i64::from(beyond > 0)];
        (places.map(|place| if self.descending { count - 1 - place } else { place }), beyond)
    }
}

/// The numbers around a percentile. Exact numbers are unscaled, and floats are in their
/// [order](crate::rank::float_order).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pivot {
    pub count: i64,
    /// How many numbers are less than the first of `values`, and how many equal it.
    pub below: i64,
    pub ties: i64,
    /// At the two [places](Percentile::places).
    pub values: [i128; 2],
}

impl Pivot {
    /// Helper tables store this: its five numbers, each as a little-endian `i128`. `None` without numbers.
    pub fn to_bytes(self) -> Option<Vec<u8>> {
        let numbers = [
            self.count.into(),
            self.below.into(),
            self.ties.into(),
            self.values[0],
            self.values[1],
        ];
        (self.count > 0).then(|| numbers.map(i128::to_le_bytes).concat())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let numbers = <[_; 5]>::try_from(bytes.as_chunks().0)
            .map_err(|_| Error::storage("a percentile is damaged"))?;
        let [count, below, ties, first, second] = numbers.map(i128::from_le_bytes);
        Ok(Self {
            count: count as i64,
            below: below as i64,
            ties: ties as i64,
            values: [first, second],
        })
    }
}
