//! A large segment as a Parquet file, written and read a row group at a time.
//!
//! The file has a field for each column, named by its id. A decimal of over 18 digits has further
//! fields at the end, one for each [`Unit`] in which it could be narrow. In each row group one of a
//! column's fields has its values, and the others are all NULL.

mod encode;
mod footer;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};

pub use self::encode::{EncodedGroup, FileWriter, GroupColumn};
pub use self::footer::Footer;
use crate::Layout;
use crate::narrow::Unit;

/// The name of a narrow field has this between its column's id and its unit.
const UNIT_MARK: char = '/';

/// For each further field of a file, the place of its column and its unit. Parquet itself holds a
/// decimal of up to 18 digits in 64 bits.
fn narrow_forms(layout: &Layout) -> impl Iterator<Item = (usize, Unit)> {
    let fields = layout.schema().fields().iter().map(|field| field.data_type()).enumerate();
    let wide = fields.filter(|(_, data_type)| matches!(data_type, DataType::Decimal128(19.., _)));
    wide.flat_map(|(place, wide)| Unit::candidates(wide).iter().map(move |&unit| (place, unit)))
}

fn file_schema(layout: &Layout) -> SchemaRef {
    let narrow = narrow_forms(layout).map(|(place, unit)| {
        let name = format!("{}{UNIT_MARK}{}", layout.ids()[place].0, unit.size());
        Arc::new(Field::new(name, DataType::Int64, true))
    });
    Arc::new(Schema::new(Vec::from_iter(layout.schema().fields().iter().cloned().chain(narrow))))
}
