//! ROUND, FLOOR, CEIL and TRUNC.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use freshet_base::{Error, Result};
use freshet_types::decimal::{self, MAX_PRECISION, out_of_range, pow10};
use freshet_types::{SqlType, canonical_float};
use serde::{Deserialize, Serialize};

use super::row::{map_decimals, map_rows};
use super::{Call, Registry, bad_argument, temporal};
use crate::kernel::Kernel;
use crate::typed::Typed;

pub fn register(list: &mut Registry) {
    let parameters = &["EXPR", "SCALE", "ROUNDING_MODE"];
    list.function(&["ROUND"], 1..=3, |call| round(&call, mode(&call)?)).with_parameters(parameters);
    list.function(&["FLOOR"], 1..=2, |call| round(&call, Rounding::Down));
    list.function(&["CEIL"], 1..=2, |call| round(&call, Rounding::Up));
    list.function(&["TRUNC", "TRUNCATE"], 1..=2, |call| {
        let given = call.arguments[0].sql_type;
        if given.is_temporal() || matches!(given, SqlType::Time { .. }) {
            call.check_arity(&(2..=2))?;
            return temporal::truncate(&call, 1, 0);
        }
        round(&call, Rounding::TowardsZero)
    });
    list.kernels(&[&ROUND]);
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Rounding {
    HalfAwayFromZero,
    HalfToEven,
    Down,
    Up,
    TowardsZero,
}

impl Rounding {
    #[inline(always)]
    fn divide(self, value: i128, unit: i128) -> i128 {
        match self {
            Self::HalfToEven if value.rem_euclid(unit) == unit / 2 && unit > 1 => {
                (value.div_euclid(unit) + 1) & !1
            }
            Self::HalfAwayFromZero | Self::HalfToEven => decimal::divide_rounded(value, unit),
            Self::Down => value.div_euclid(unit),
            Self::Up => -(-value).div_euclid(unit),
            Self::TowardsZero => value / unit,
        }
    }

    fn whole(self, value: f64) -> f64 {
        match self {
            Self::HalfAwayFromZero => value.round(),
            Self::HalfToEven => value.round_ties_even(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
            Self::TowardsZero => value.trunc(),
        }
    }

    fn float(self, value: f64, wanted: i64) -> Result<f64> {
        let places = i32::try_from(wanted.unsigned_abs()).ok();
        let Some(places) = places.filter(|&places| places <= f64::MAX_10_EXP) else {
            return if wanted > 0 { Ok(value) } else { Err(too_coarse(f64::MAX_10_EXP)) };
        };
        let unit = 10_f64.powi(places);
        Ok(match value * unit {
            _ if wanted < 0 => self.whole(value / unit) * unit,
            shifted if shifted.abs() < 2_f64.powi(53) => self.whole(shifted) / unit,
            _ => value,
        })
    }
}

/// For each of `scales`, ten to the power of the digits that it has beyond the `wanted` places.
fn units(scales: [u8; 2], wanted: i64) -> Result<[i128; 2]> {
    let unit = |scale: u8| {
        let count = i64::from(scale).saturating_sub(wanted).max(0);
        let count = u8::try_from(count).ok().filter(|&count| count <= MAX_PRECISION);
        count.map(pow10).ok_or_else(|| too_coarse(MAX_PRECISION.into()))
    };
    Ok([unit(scales[0])?, unit(scales[1])?])
}

fn too_coarse(most: i32) -> Error {
    bad_argument(format!("The scale to round to drops more than the limit of {most} digits."))
}

fn mode(call: &Call) -> Result<Rounding> {
    let Some(mode) = call.arguments.get(2) else { return Ok(Rounding::HalfAwayFromZero) };
    match mode.constant("The rounding mode")?.text()?.unwrap_or_default().to_uppercase().as_str() {
        _ if call.arguments[0].sql_type == SqlType::Float => Err(call.invalid()),
        "HALF_AWAY_FROM_ZERO" => Ok(Rounding::HalfAwayFromZero),
        "HALF_TO_EVEN" => Ok(Rounding::HalfToEven),
        _ => Err(bad_argument("The rounding mode is 'HALF_AWAY_FROM_ZERO' or 'HALF_TO_EVEN'.")),
    }
}

/// An exact number keeps its scale, unless the wanted one is a constant.
fn round(call: &Call, rounding: Rounding) -> Result<Typed> {
    let (value, wanted) = (call.numeric(0)?, call.cast_or(1, Typed::integer(0))?);
    let given = value.sql_type;
    let Some((whole, scale)) = given.digits() else {
        return ROUND.call(rounding, [value, wanted], SqlType::Float);
    };
    let known = wanted.literal().and_then(|wanted| i64::try_from(wanted.clone()).ok());
    let (kept, zeros) = match known {
        Some(wanted) if wanted >= scale.into() => return Ok(value),
        Some(wanted @ 0..) => (wanted as u8, 0),
        Some(wanted) => (0, wanted.unsigned_abs().min(MAX_PRECISION.into()) as u8),
        None => (scale, 0),
    };
    let returns = SqlType::number(whole.max(zeros) + 1, kept);
    let rounded =
        ROUND.call(rounding, [value.cast(SqlType::number(whole, scale))?, wanted], returns)?;
    if given == SqlType::Integer { rounded.cast(SqlType::INT) } else { Ok(rounded) }
}

static ROUND: Kernel<Rounding> = Kernel::new("round", 1, |rounding, args| {
    let digits = args.sql_type(0).digits().zip(args.returns().digits());
    let wanted = args[1].as_primitive::<Int64Type>();
    // Mostly every row is rounded to the same place, whose powers of ten are then found once.
    let first = wanted.values().first().copied().unwrap_or(0);
    let is_constant =
        wanted.null_count() == 0 && wanted.values().iter().all(|&other| other == first);
    let Some(((_, scale), (whole, kept))) = digits else {
        if is_constant && first == 0 {
            let values = args[0].as_primitive::<Float64Type>();
            return Ok(Arc::new(
                values.unary::<_, Float64Type>(|value| canonical_float(rounding.whole(value))),
            ));
        }
        return map_rows(args, |row| rounding.float(row.float(0), row.integer(1)).map(Some));
    };
    let returns = args.returns();
    let exact = |value, [dropped, zeros]: [i128; 2]| {
        let rounded = rounding.divide(value, dropped);
        let rounded = if zeros == 1 { Some(rounded) } else { rounded.checked_mul(zeros) };
        rounded
            .filter(|&digits| decimal::fits(digits, whole + kept))
            .ok_or_else(|| out_of_range(returns))
    };
    if is_constant && let Ok(units) = units([scale, kept], first) {
        let values = args[0].as_primitive::<Decimal128Type>();
        let rounded = values.try_unary::<_, Decimal128Type, _>(|value| exact(value, units))?;
        return Ok(Arc::new(rounded.with_data_type(returns.to_arrow())));
    }
    map_decimals(args, |row| exact(row.unscaled(0), units([scale, kept], row.integer(1))?))
});
