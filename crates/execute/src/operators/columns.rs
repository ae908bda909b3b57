//! What operators ask of a column, whatever its type.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, Time64NanosecondType,
};
use freshet_types::rank::float_order;

pub const BATCH_ROWS: usize = 8192;
/// A batch ends with the row that takes it past this.
pub const BATCH_BYTES: usize = 4 << 20;

/// The bytes of text and binary values in each row. It is empty if any full batch of them is small.
#[derive(Debug, Default)]
pub struct RowBytes(Vec<u32>);

impl RowBytes {
    pub fn of<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Self {
        let columns = Vec::from_iter(columns);
        let mut most = 0;
        for column in &columns {
            let mut longest = 0;
            each_length(column, |_, length| longest = length.max(longest));
            most += longest as usize;
        }
        if most * BATCH_ROWS <= BATCH_BYTES {
            return Self::default();
        }
        let mut bytes = vec![0_u32; columns[0].len()];
        for column in columns {
            each_length(column, |row, length| bytes[row] = bytes[row].saturating_add(length));
        }
        Self(bytes)
    }

    pub fn are_few(&self) -> bool {
        self.0.is_empty()
    }

    /// Zero for a row that does not exist.
    pub fn at(&self, row: u32) -> usize {
        self.0.get(row as usize).map_or(0, |&bytes| bytes as usize)
    }

    /// How many of `rows`, from the first, make a batch.
    pub fn fitting(&self, rows: impl ExactSizeIterator<Item = u32>) -> usize {
        if self.are_few() {
            return rows.len().min(BATCH_ROWS);
        }
        let mut bytes = 0;
        let has_room = |&row: &u32| {
            let before = bytes;
            bytes += self.at(row);
            before < BATCH_BYTES
        };
        rows.take(BATCH_ROWS).take_while(has_room).count()
    }
}

fn each_length(column: &ArrayRef, mut visit: impl FnMut(usize, u32)) {
    fn each<T: OffsetSizeTrait>(offsets: &OffsetBuffer<T>, mut visit: impl FnMut(usize, u32)) {
        let ends = offsets.iter().zip(&offsets[1..]).enumerate();
        ends.for_each(|(row, (&start, &end))| visit(row, (end - start).as_usize() as u32));
    }
    match column.data_type() {
        DataType::Utf8 => each(column.as_string::<i32>().offsets(), &mut visit),
        DataType::Binary => each(column.as_binary::<i32>().offsets(), &mut visit),
        DataType::LargeBinary => each(column.as_binary::<i64>().offsets(), &mut visit),
        _ => {}
    }
}

/// A column as 64-bit integers that compare as its values do. A NULL has any value.
pub struct Integers {
    pub values: ScalarBuffer<i64>,
    /// No value is the least or the greatest integer, for which those beyond them are taken too.
    pub are_exact: bool,
}

pub fn has_integers(data_type: &DataType) -> bool {
    use DataType::{Boolean, Date32, Decimal128, Float64, Int64, Time64};
    matches!(data_type, Boolean | Date32 | Decimal128(..) | Float64 | Int64 | Time64(_))
}

impl Integers {
    /// `None` unless the type [`has_integers`].
    pub fn of(column: &ArrayRef) -> Option<Self> {
        let values = Self::values_of(column)?;
        let is_extreme = |&value: &i64| (value == i64::MIN) | (value == i64::MAX);
        let are_exact = !values.iter().fold(false, |found, value| found | is_extreme(value));
        Some(Self { values, are_exact })
    }

    pub fn values_of(column: &ArrayRef) -> Option<ScalarBuffer<i64>> {
        Some(match column.data_type() {
            DataType::Int64 => column.as_primitive::<Int64Type>().values().clone(),
            DataType::Time64(_) => column.as_primitive::<Time64NanosecondType>().values().clone(),
            DataType::Boolean => column.as_boolean().values().iter().map(i64::from).collect(),
            DataType::Date32 => {
                column.as_primitive::<Date32Type>().values().iter().map(|&day| day.into()).collect()
            }
            DataType::Decimal128(..) => {
                let nearest = |&wide: &i128| match i64::try_from(wide) {
                    Ok(narrow) => narrow,
                    Err(_) => (wide >> 127) as i64 ^ i64::MAX,
                };
                column.as_primitive::<Decimal128Type>().values().iter().map(nearest).collect()
            }
            DataType::Float64 => {
                let rank = |float: &f64| float_order(float.to_bits() as i64);
                column.as_primitive::<Float64Type>().values().iter().map(rank).collect()
            }
            _ => return None,
        })
    }

    /// The least and the greatest of the values of `column` that are not NULL.
    pub fn ends(&self, column: &ArrayRef) -> Option<(i64, i64)> {
        Self::ends_of(&self.values, column.nulls())
    }

    pub fn ends_of(values: &[i64], nulls: Option<&NullBuffer>) -> Option<(i64, i64)> {
        let widen = |(low, high): (i64, i64), value: i64| (low.min(value), high.max(value));
        let none = (i64::MAX, i64::MIN);
        let (low, high) = match nulls {
            Some(nulls) => nulls.valid_indices().map(|row| values[row]).fold(none, widen),
            None => values.iter().copied().fold(none, widen),
        };
        (low <= high).then_some((low, high))
    }
}
