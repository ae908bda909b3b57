//! Any column of a key as integers that are equal exactly where its values are.
//!
//! ```text
//! 7                     7
//! 'ab'                  0x01_62_61, which is its bytes and then a 1
//! text over 15 bytes    its hash, which a mark sets apart from all shorter text
//! ```

use datafusion::arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::arrow::row::{RowConverter, SortField};
use freshet_base::Result;
use freshet_types::KeyHash;

use crate::operators::Integers;

/// No number of 38 digits and no text has this word.
const NULL: i128 = i128::MIN;
const HASHED: i128 = 1 << 126;

pub struct Words {
    pub values: Values,
    pub nulls: Option<NullBuffer>,
}

/// A value has the same word at either width. A NULL has any word.
pub enum Values {
    Narrow(ScalarBuffer<i64>),
    Wide(ScalarBuffer<i128>),
}

impl Words {
    pub fn of(column: &ArrayRef) -> Result<Self> {
        let values = match column.data_type() {
            DataType::Decimal128(..) => {
                Values::narrowest(column.as_primitive::<Decimal128Type>().values())
            }
            DataType::Utf8 => {
                let text = column.as_string::<i32>();
                Values::of_bytes(text.offsets(), text.values())
            }
            DataType::LargeBinary => {
                let bytes = column.as_binary::<i64>();
                Values::of_bytes(bytes.offsets(), bytes.values())
            }
            _ if let Some(integers) = Integers::values_of(column) => Values::Narrow(integers),
            other => {
                let converter = RowConverter::new(vec![SortField::new(other.clone())])?;
                let rows = converter.convert_columns(std::slice::from_ref(column))?;
                Values::narrowest(&rows.iter().map(|row| word_of(row.data())).collect())
            }
        };
        Ok(Self { values, nulls: column.logical_nulls().filter(|nulls| nulls.null_count() > 0) })
    }

    /// The words at full width, at which NULL has one of its own.
    pub fn wide(&self) -> ScalarBuffer<i128> {
        let mut words = match &self.values {
            Values::Wide(words) if self.nulls.is_none() => return words.clone(),
            Values::Wide(words) => words.to_vec(),
            Values::Narrow(words) => words.iter().map(|&word| word.into()).collect(),
        };
        self.each_null(|row| words[row] = NULL);
        words.into()
    }

    pub fn each_null(&self, visit: impl FnMut(usize)) {
        if let Some(nulls) = &self.nulls {
            (!nulls.inner()).set_indices().for_each(visit);
        }
    }
}

impl Values {
    fn narrowest(words: &ScalarBuffer<i128>) -> Self {
        match words.iter().fold(true, |all, &word| all & (i128::from(word as i64) == word)) {
            true => Self::Narrow(words.iter().map(|&word| word as i64).collect()),
            false => Self::Wide(words.clone()),
        }
    }

    /// It reads a whole word for each value, and masks what belongs to the next ones.
    fn of_bytes<T: OffsetSizeTrait>(offsets: &[T], bytes: &[u8]) -> Self {
        let spans = offsets.iter().zip(&offsets[1..]);
        let spans = spans.map(|(&start, &end)| (start.as_usize(), (end - start).as_usize()));
        if spans.clone().fold(0, |bits, (_, length)| bits | length) < size_of::<i64>() {
            let word = |(start, length): (usize, usize)| match bytes[start..].first_chunk() {
                Some(&first) => {
                    let end = 1_i64 << (8 * length);
                    i64::from_le_bytes(first) & (end - 1) | end
                }
                None => word_of(&bytes[start..][..length]) as i64,
            };
            return Self::Narrow(spans.map(word).collect());
        }
        let word = |(start, length): (usize, usize)| match bytes[start..].first_chunk() {
            Some(&first) if length < size_of::<i128>() => {
                let end = 1_i128 << (8 * length);
                i128::from_le_bytes(first) & (end - 1) | end
            }
            _ => word_of(&bytes[start..][..length]),
        };
        Self::Wide(spans.map(word).collect())
    }
}

fn word_of(bytes: &[u8]) -> i128 {
    if bytes.len() < size_of::<i128>() {
        return bytes.iter().rev().fold(1, |word, &byte| word << 8 | i128::from(byte));
    }
    (KeyHash::of_bytes(bytes).0 >> 2) as i128 | HASHED
}
