//! Rows as an Arrow stream, in the physical types and with the metadata that the drivers read.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Decimal128Type, Field, Int64Type, Schema};
use arrow::ipc::writer::StreamWriter;
use freshet_base::Result;
use freshet_engine::internal_name;
use freshet_types::temporal::{MICROS_PER_SECOND, Moment, moments};
use freshet_types::{Column, SqlType, TimestampKind, to_text};

use super::{Encoding, Shape, ZONE_BIAS};

/// The `byteLength` that tells a timestamp of three parts from one of two.
const THREE_PARTS: u32 = 16;

pub fn encode(
    columns: &[Column],
    wide: &[bool],
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<Vec<u8>> {
    let mut writer = None;
    for batch in batches {
        let batch = batch?;
        let arrays = batch
            .columns()
            .iter()
            .zip(columns)
            .zip(wide)
            .map(|((cells, column), &wide)| physical(cells, column.sql_type, wide));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let schema = Arc::new(Schema::new(Vec::from_iter(
            columns.iter().zip(&arrays).map(|(column, cells)| field(column, cells.data_type())),
        )));
        let writer = match &mut writer {
            Some(writer) => writer,
            None => writer.insert(StreamWriter::try_new(Vec::new(), &schema)?),
        };
        writer.write(&RecordBatch::try_new(schema, arrays)?)?;
    }
    Ok(writer.map(StreamWriter::into_inner).transpose()?.unwrap_or_default())
}

fn field(column: &Column, data_type: &DataType) -> Field {
    let Shape { precision, scale, length, byte_length } =
        Shape::of(column.sql_type, Encoding::Arrow);
    let byte_length =
        if matches!(data_type, DataType::Struct(_)) { Some(THREE_PARTS) } else { byte_length };
    let numbers = [
        ("precision", precision.map(u32::from)),
        ("scale", scale.map(u32::from)),
        ("charLength", length),
        ("byteLength", byte_length),
    ];
    let mut metadata = HashMap::from(
        numbers.map(|(key, number)| (key.to_owned(), number.unwrap_or(0).to_string())),
    );
    metadata.insert("logicalType".into(), internal_name(column.sql_type.stored()).into());
    Field::new(column.name.as_str(), data_type.clone(), true).with_metadata(metadata)
}

fn physical(cells: &ArrayRef, sql_type: SqlType, wide: bool) -> Result<ArrayRef> {
    Ok(match sql_type {
        SqlType::Number { .. } if !wide => Arc::new(
            cells
                .as_primitive::<Decimal128Type>()
                .unary::<_, Int64Type>(|unscaled| unscaled as i64),
        ),
        SqlType::Timestamp { kind: TimestampKind::Tz, .. } => {
            let moments = moments(cells, sql_type);
            let all = || moments.iter().map(|it| it.unwrap_or(Moment::local(0)));
            let parts: [(_, ArrayRef); 3] = [
                (
                    "epoch",
                    Arc::new(Int64Array::from_iter_values(
                        all().map(|it| it.instant().div_euclid(MICROS_PER_SECOND)),
                    )),
                ),
                (
                    "fraction",
                    Arc::new(Int32Array::from_iter_values(
                        all().map(|it| it.instant().rem_euclid(MICROS_PER_SECOND) as i32 * 1000),
                    )),
                ),
                (
                    "timezone",
                    Arc::new(Int32Array::from_iter_values(
                        all().map(|it| it.offset.unwrap_or(0) / 60 + ZONE_BIAS),
                    )),
                ),
            ];
            let (fields, arrays): (Vec<_>, Vec<_>) = parts
                .into_iter()
                .map(|(name, part)| (Field::new(name, part.data_type().clone(), true), part))
                .unzip();
            Arc::new(StructArray::try_new(fields.into(), arrays, cells.logical_nulls())?)
        }
        SqlType::Time { .. } | SqlType::Timestamp { .. } => {
            arrow::compute::cast(cells, &DataType::Int64)?
        }
        SqlType::Variant | SqlType::Object | SqlType::Array => Arc::new(to_text(cells, sql_type)?),
        _ => cells.clone(),
    })
}
