//! What a VARIANT holds: TYPEOF names it, IS_ asks, and AS_ takes it out or else gives NULL. Also JSON
//! text to values, and back.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, LargeBinaryBuilder};
use freshet_base::Result;
use freshet_types::decimal::MAX_PRECISION;
use freshet_types::size::{check_batch, check_value};
use freshet_types::variant::{DuplicateKeys, Value, Variant, VariantBuf, VariantWriter};
use freshet_types::{OnFailure, SqlType};

use super::row::{Row, map_rows};
use crate::functions::row::write_rows;
use crate::functions::{Call, Function, Names, Registry, bad_argument, before_json};
use crate::kernel::{Arguments, Kernel};
use crate::typed::Typed;

pub fn register(list: &mut Registry) {
    list.by_row(&["TYPEOF"], 1..=1, &[SqlType::Variant], SqlType::TEXT, |row| {
        Some(row.variant(0)?.type_name().to_owned())
    });
    is(list, &["IS_NULL_VALUE"], SqlType::Null);
    is(list, &["IS_BOOLEAN"], SqlType::Boolean);
    is(list, &["IS_INTEGER"], SqlType::Integer);
    is(list, &["IS_DECIMAL"], SqlType::INT);
    is(list, &["IS_DOUBLE", "IS_REAL"], SqlType::Float);
    is(list, &["IS_VARCHAR", "IS_CHAR"], SqlType::TEXT);
    is(list, &["IS_BINARY"], SqlType::BINARY);
    is(list, &["IS_DATE", "IS_DATE_VALUE"], SqlType::Date);
    is(list, &["IS_TIME"], SqlType::TIME);
    is(list, &["IS_TIMESTAMP_NTZ"], SqlType::TIMESTAMP_NTZ);
    is(list, &["IS_TIMESTAMP_LTZ"], SqlType::TIMESTAMP_LTZ);
    is(list, &["IS_TIMESTAMP_TZ"], SqlType::TIMESTAMP_TZ);
    is(list, &["IS_ARRAY"], SqlType::Array);
    is(list, &["IS_OBJECT"], SqlType::Object);
    list.function(&["AS_BOOLEAN"], 1..=1, |call| take(&call, SqlType::Boolean));
    list.function(&["AS_INTEGER"], 1..=1, |call| take(&call, SqlType::INT)).version(2);
    list.function(&["AS_DECIMAL", "AS_NUMBER"], 1..=3, |call| {
        let precision = call.constant_integer(1)?.unwrap_or(MAX_PRECISION.into());
        take(&call, SqlType::declared_number(precision, call.constant_integer(2)?.unwrap_or(0))?)
    });
    list.function(&["AS_DOUBLE", "AS_REAL"], 1..=1, |call| take(&call, SqlType::Float));
    list.function(&["AS_VARCHAR", "AS_CHAR"], 1..=1, |call| take(&call, SqlType::TEXT));
    list.function(&["AS_BINARY"], 1..=1, |call| take(&call, SqlType::BINARY));
    list.function(&["AS_DATE"], 1..=1, |call| take(&call, SqlType::Date));
    list.function(&["AS_TIME"], 1..=1, |call| take(&call, SqlType::TIME));
    list.function(&["AS_TIMESTAMP_NTZ"], 1..=1, |call| take(&call, SqlType::TIMESTAMP_NTZ));
    list.function(&["AS_TIMESTAMP_LTZ"], 1..=1, |call| take(&call, SqlType::TIMESTAMP_LTZ));
    list.function(&["AS_TIMESTAMP_TZ"], 1..=1, |call| take(&call, SqlType::TIMESTAMP_TZ));
    list.function(&["AS_ARRAY"], 1..=1, |call| take(&call, SqlType::Array));
    list.function(&["AS_OBJECT"], 1..=1, |call| take(&call, SqlType::Object));
    list.kernels(&[&OF_KIND]);
    let text = &[SqlType::TEXT];
    list.by_batch(&["PARSE_JSON"], 1..=2, text, SqlType::Variant, |args| {
        parse_all(args, OnFailure::Error)
    });
    list.by_batch(&["TRY_PARSE_JSON"], 1..=2, text, SqlType::Variant, |args| {
        parse_all(args, OnFailure::Null)
    });
    list.by_row(&["CHECK_JSON"], 1..=1, &[SqlType::TEXT], SqlType::TEXT, |row| {
        let error = VariantBuf::parse_json(row.text(0).filter(|text| !is_blank(text))?).err()?;
        Some(error.message().trim_start_matches("Error parsing JSON: ").to_owned())
    });
    list.function(&["TO_JSON"], 1..=1, |call| {
        let formats = call.context.parameters.output_formats();
        TO_JSON.call((), [before_json(call.cast(0, SqlType::Variant)?, &formats)?], SqlType::TEXT)
    });
    list.kernels(&[&TO_JSON]);
    list.by_row(&["STRIP_NULL_VALUE"], 1..=1, &[SqlType::Variant], SqlType::Variant, |row| {
        row.variant(0).filter(|&value| value != Variant::NULL).map(Variant::to_owned)
    });
}

static TO_JSON: Kernel = Kernel::new("to_json", 1, |(), args| {
    write_rows(args, |row, json| row.variant(0).push_json(json))
});

/// Whether `value` is of `sql_type`. An integer is also a decimal, and both are also floats.
fn holds(value: Variant, sql_type: SqlType) -> bool {
    match (value.value(), sql_type) {
        (Value::Timestamp(held, _), SqlType::Timestamp { kind, .. }) => held == kind,
        (Value::Null, SqlType::Null)
        | (Value::Boolean(_), SqlType::Boolean)
        | (Value::Number { scale: 0, .. }, SqlType::Integer)
        | (Value::Number { .. }, SqlType::Number { .. } | SqlType::Float)
        | (Value::Float(_), SqlType::Float)
        | (Value::Text(_), SqlType::Varchar { .. })
        | (Value::Binary(_), SqlType::Binary { .. })
        | (Value::Date(_), SqlType::Date)
        | (Value::Time(_), SqlType::Time { .. })
        | (Value::Array(_), SqlType::Array)
        | (Value::Object(_), SqlType::Object) => true,
        _ => false,
    }
}

fn is(list: &mut Registry, names: Names, sql_type: SqlType) -> &mut Function {
    list.by_row(names, 1..=1, &[SqlType::Variant], SqlType::Boolean, move |row| {
        Some(holds(row.variant(0)?, sql_type))
    })
}

fn take(call: &Call, sql_type: SqlType) -> Result<Typed> {
    let held = OF_KIND.call(sql_type, [call.cast(0, SqlType::Variant)?], SqlType::Variant)?;
    held.cast(sql_type.in_zone(call.context.time_zone))
}

static OF_KIND: Kernel<SqlType> = Kernel::new("of_kind", 1, |&kind, args| {
    map_rows(args, |row| row.variant(0).filter(|&value| holds(value, kind)).map(Variant::to_owned))
});

/// Whether parsing `text` gives NULL.
fn is_blank(text: &str) -> bool {
    matches!(text.trim(), "" | "undefined")
}

fn parse_all(args: &Arguments, on_failure: OnFailure) -> Result<ArrayRef> {
    let (mut out, mut column) = (VariantWriter::default(), LargeBinaryBuilder::new());
    for row in Row::all(args) {
        out.clear();
        let Some((text, duplicates)) = row.text(0).zip(duplicate_keys(row)) else {
            column.append_null();
            continue;
        };
        let duplicates = duplicates?;
        match (!is_blank(text)).then(|| out.json(text, duplicates)) {
            Some(Ok(())) => {
                check_value(SqlType::Variant, out.bytes().len())?;
                column.append_value(out.bytes());
            }
            Some(Err(error)) if on_failure == OnFailure::Error => return Err(error),
            _ => column.append_null(),
        }
        check_batch(column.values_slice().len())?;
    }
    Ok(Arc::new(column.finish()))
}

/// What the second argument of PARSE_JSON says. `None` if it is NULL.
fn duplicate_keys(row: Row) -> Option<Result<DuplicateKeys>> {
    Some(match if row.width() > 1 { row.text(1)? } else { "s" } {
        "s" => Ok(DuplicateKeys::Refuse),
        "d" => Ok(DuplicateKeys::KeepLast),
        other => Err(bad_argument(format!(
            "Invalid parameter '{other:.20}': use 'd' to allow duplicate keys, or 's'."
        ))),
    })
}
