//! Functions of numbers.

use std::f64::consts::PI;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, Int64Array, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{Decimal128Type, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use freshet_base::Result;
use freshet_types::decimal::MAX_PRECISION;
use freshet_types::{SqlType, canonical_float};

use super::arithmetic::Operator::{DivideOrZero, Multiply, Remainder, Subtract};
use super::arithmetic::apply;
use super::conditional::coalesce;
use super::row::Parameter::{Float, Int};
use super::row::{Row, map_rows};
use super::{Call, Function, Names, Registry, bad_argument};
use crate::kernel::Kernel;
use crate::typed::Typed;

/// The largest number whose factorial Snowflake gives.
const MAX_FACTORIAL: i64 = 33;

pub fn register(list: &mut Registry) {
    list.function(&["ABS"], 1..=1, |call| {
        let value = call.numeric(0)?;
        let returns = value.sql_type.stored();
        ABSOLUTE.call((), [value.cast(returns)?], returns)
    });
    list.function(&["SIGN"], 1..=1, |call| SIGN.call((), [call.numeric(0)?], SqlType::Integer));
    list.function(&["MOD"], 2..=2, |call| apply(Remainder, call.numeric(0)?, call.numeric(1)?));
    list.function(&["DIV0"], 2..=2, |call| apply(DivideOrZero, call.numeric(0)?, call.numeric(1)?));
    list.function(&["DIV0NULL"], 2..=2, |call| {
        apply(DivideOrZero, call.numeric(0)?, coalesce(vec![call.numeric(1)?, Typed::integer(0)])?)
    });
    list.each(&["FACTORIAL"], [Int], |row| match row.integer(0) {
        last @ 0..=MAX_FACTORIAL => Ok(Some((1..=i128::from(last)).product::<i128>())),
        _ => Err(bad_argument(format!("FACTORIAL takes a number from 0 to {MAX_FACTORIAL}."))),
    });
    list.function(&["WIDTH_BUCKET"], 4..=4, width_bucket);
    list.function(&["PI"], 0..=0, |_| Ok(Typed::new(lit(PI), SqlType::Float)));
    total(list, &["SQUARE"], |x| x * x);
    partial(list, &["SQRT"], f64::sqrt, |x| x >= 0.0);
    total(list, &["CBRT"], f64::cbrt);
    total(list, &["EXP"], f64::exp);
    partial(list, &["LN"], f64::ln, |x| x > 0.0);
    list.each(&["LOG"], [Float, Float], |row| match (row.float(0), row.float(1)) {
        (base, x) if base <= 0.0 || base == 1.0 || x <= 0.0 => {
            Err(bad_argument(format!("Invalid floating point operation: log({base},{x})")))
        }
        (base, x) => Ok(Some(x.log2() / base.log2())),
    });
    list.each(&["POWER", "POW"], [Float, Float], |row| Ok(Some(row.float(0).powf(row.float(1)))));
    total(list, &["SIN"], f64::sin);
    total(list, &["COS"], f64::cos);
    total(list, &["TAN"], f64::tan);
    total(list, &["COT"], |x| x.tan().recip());
    partial(list, &["ASIN"], f64::asin, |x| x.abs() <= 1.0);
    partial(list, &["ACOS"], f64::acos, |x| x.abs() <= 1.0);
    total(list, &["ATAN"], f64::atan);
    list.each(&["ATAN2"], [Float, Float], |row| Ok(Some(row.float(0).atan2(row.float(1)))));
    total(list, &["SINH"], f64::sinh);
    total(list, &["COSH"], f64::cosh);
    total(list, &["TANH"], f64::tanh);
    total(list, &["ASINH"], f64::asinh);
    partial(list, &["ACOSH"], f64::acosh, |x| x >= 1.0);
    partial(list, &["ATANH"], f64::atanh, |x| x.abs() <= 1.0);
    total(list, &["DEGREES"], f64::to_degrees);
    total(list, &["RADIANS"], f64::to_radians);
    list.each(&["HAVERSINE"], [Float; 4], haversine);
    list.kernels(&[&ABSOLUTE, &SIGN, &BUCKET]);
}

static ABSOLUTE: Kernel = Kernel::new("absolute", 1, |(), args| {
    Ok(match args.returns() {
        SqlType::Float => {
            Arc::new(args[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::abs))
        }
        number => {
            let digits = args[0].as_primitive::<Decimal128Type>();
            let digits = digits.unary::<_, Decimal128Type>(i128::wrapping_abs);
            Arc::new(digits.with_data_type(number.to_arrow()))
        }
    })
});

/// NaN is above every number.
static SIGN: Kernel = Kernel::new("sign", 1, |(), args| {
    let zero = ScalarValue::new_zero(args[0].data_type())?.to_array()?;
    let compare = make_comparator(&args[0], &zero, SortOptions::default())?;
    let signs = (0..args.rows).map(|row| args[0].is_valid(row).then(|| compare(row, 0) as i64));
    Ok(Arc::new(Int64Array::from_iter(signs)))
});

fn total(
    list: &mut Registry,
    names: Names,
    compute: impl Fn(f64) -> f64 + Send + Sync + 'static,
) -> &mut Function {
    partial(list, names, compute, |_| true)
}

fn partial(
    list: &mut Registry,
    names: Names,
    compute: impl Fn(f64) -> f64 + Send + Sync + 'static,
    allows: fn(f64) -> bool,
) -> &mut Function {
    let name = names[0].to_lowercase();
    list.over_arrays(names, [Float], SqlType::Float, move |args| {
        let given = args[0].as_primitive::<Float64Type>();
        let results = given.unary::<_, Float64Type>(|x| canonical_float(compute(x)));
        // An argument that is not allowed has no finite result.
        if !results.values().iter().fold(true, |all, result| all & result.is_finite())
            && let Some(x) = given.iter().flatten().find(|&x| !(allows(x) || x.is_nan()))
        {
            return Err(bad_argument(format!("Invalid floating point operation: {name}({x})")));
        }
        Ok(Arc::new(results))
    })
}

/// The kilometres between two points, each a latitude and a longitude in degrees.
fn haversine(row: Row) -> Result<Option<f64>> {
    const EARTH_RADIUS: f64 = 6371.0;
    let [lat1, lon1, lat2, lon2] = [0, 1, 2, 3].map(|index| row.float(index).to_radians());
    let half = |angle: f64| (angle / 2.0).sin().powi(2);
    let chord = half(lat2 - lat1) + lat1.cos() * lat2.cos() * half(lon2 - lon1);
    Ok(Some(2.0 * EARTH_RADIUS * chord.clamp(0.0, 1.0).sqrt().asin()))
}

/// Values below the range are in bucket zero, and those from its end on in one after the last.
fn width_bucket(call: Call) -> Result<Typed> {
    let from_start = |index| apply(Subtract, call.numeric(index)?, call.numeric(1)?);
    let buckets = call.cast(3, SqlType::Integer)?;
    let (scaled, width) = (apply(Multiply, from_start(0)?, buckets.clone())?, from_start(2)?);
    let scales = scaled.sql_type.digits().zip(width.sql_type.digits());
    let common =
        scales.map_or(SqlType::Float, |(a, b)| SqlType::number(MAX_PRECISION, a.1.max(b.1)));
    let returns = SqlType::number(MAX_PRECISION, 0);
    BUCKET.call((), [scaled.cast(common)?, width.cast(common)?, buckets], returns)
}

static BUCKET: Kernel = Kernel::new("bucket", 1, |(), args| {
    map_rows(args, |row| {
        let passed = if args.sql_type(0) == SqlType::Float {
            // NaN is above every number.
            let passed = (row.float(0) / row.float(1)).floor();
            (row.float(1) > 0.0).then_some(if passed.is_nan() { i128::MAX } else { passed as i128 })
        } else {
            (row.unscaled(1) > 0).then(|| row.unscaled(0).div_euclid(row.unscaled(1)))
        };
        let invalid = || bad_argument("WIDTH_BUCKET needs a rising range and at least one bucket.");
        let passed = passed.filter(|_| row.integer(2) > 0).ok_or_else(invalid)?;
        Ok(Some(passed.clamp(-1, row.integer(2).into()) + 1))
    })
});
