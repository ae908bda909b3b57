//! Variance, correlation and regression.
//!
//! They come from exact sums of the values and of their products, which a refresh maintains. So
//! nothing is lost when those cancel, and the order of the rows decides nothing. The product of two
//! floats is summed as two: its rounded value, and the error of that. Higher moments, and those of
//! DISTINCT floats, gather their rows.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::compute::{binary, is_null, nullif};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator::Gt;
use freshet_base::Result;
use freshet_types::decimal::MAX_PRECISION;
use freshet_types::{FloatSum, SqlType, canonical_float};
use serde::{Deserialize, Serialize};

use super::sum::decode;
use super::{Aggregate, Aggregation, Registry, SortKey};
use crate::functions::Names;
use crate::functions::arithmetic::Operator::{Divide, Multiply, Subtract};
use crate::functions::arithmetic::apply;
use crate::functions::comparison::compare;
use crate::functions::conditional::{case, if_paired};
use crate::kernel::{Arguments, Kernel};
use crate::typed::Typed;

/// Beyond this scale, the square of an exact number is rounded.
const MAX_EXACT_SCALE: u8 = 6;

pub fn register(list: &mut Registry) {
    list.aggregate(&["VARIANCE", "VARIANCE_SAMP", "VAR_SAMP"], 1..=1, |group| {
        variance(group, Of::Sample)
    })
    .reducing(float_variance)
    .version(2);
    list.aggregate(&["VARIANCE_POP", "VAR_POP"], 1..=1, |group| variance(group, Of::Population))
        .reducing(float_variance)
        .version(2);
    list.aggregate(&["STDDEV", "STDDEV_SAMP"], 1..=1, |group| deviation(group, Of::Sample))
        .reducing(float_variance)
        .version(2);
    list.aggregate(&["STDDEV_POP"], 1..=1, |group| deviation(group, Of::Population))
        .reducing(float_variance)
        .version(2);
    statistic(list, &["SKEW"], |s| {
        let (n, spread) = (s.count, s.covariance(s.xx, Of::Sample)?);
        let factor = ratio(n, (n - 1.0) * (n - 2.0))?;
        ratio(factor * s.moment(3), spread.powf(1.5))
    });
    statistic(list, &["KURTOSIS"], |s| {
        let (n, spread) = (s.count, s.covariance(s.xx, Of::Sample)?);
        let peak = ratio(n * (n + 1.0) * s.moment(4), (n - 1.0) * spread * spread)?;
        ratio(peak - 3.0 * (n - 1.0).powi(2), (n - 2.0) * (n - 3.0))
    });
    list.aggregate(&["REGR_COUNT"], 2..=2, |group| {
        group.refuse_distinct()?;
        group.count(paired(group)?)
    });
    for (names, _) in OF_PAIRS {
        list.aggregate(names, 2..=2, of_pairs).reducing(of_distinct_pairs).version(2);
    }
    list.kernels(&[&PAIRED, &PRODUCT_ERROR, &OF_SUMS]);
}

type Formula = fn(&Spread) -> Option<f64>;

const OF_PAIRS: [(Names, Formula); 11] = [
    (&["COVAR_POP"], |s| s.covariance(s.xy, Of::Population)),
    (&["COVAR_SAMP"], |s| s.covariance(s.xy, Of::Sample)),
    (&["CORR"], |s| match s.xx * s.yy {
        product if product.is_normal() => ratio(s.xy, product.sqrt()),
        _ => ratio(s.xy, s.xx.sqrt() * s.yy.sqrt()),
    }),
    (&["REGR_AVGX"], |s| Some(s.mean_x)),
    (&["REGR_AVGY"], |s| Some(s.mean_y)),
    (&["REGR_SXX"], |s| Some(s.xx)),
    (&["REGR_SYY"], |s| Some(s.yy)),
    (&["REGR_SXY"], |s| Some(s.xy)),
    (&["REGR_SLOPE"], |s| ratio(s.xy, s.xx)),
    (&["REGR_INTERCEPT"], |s| Some(s.mean_y - ratio(s.xy, s.xx)? * s.mean_x)),
    (&["REGR_R2"], |s| Some(ratio(ratio(s.xy, s.xx)? * s.xy, s.yy).unwrap_or(1.0))),
];

#[derive(Serialize, Deserialize)]
enum Statistic {
    Variance(Of),
    /// The name of one of [`OF_PAIRS`].
    OfPairs(String),
}

impl Statistic {
    fn of(&self, spread: &Spread) -> Option<f64> {
        match self {
            Self::Variance(of) => spread.covariance(spread.xx, *of),
            Self::OfPairs(name) => OF_PAIRS.iter().find(|(names, _)| names[0] == name)?.1(spread),
        }
    }
}

fn of_pairs(group: &mut Aggregation) -> Result<Typed> {
    let statistic = Statistic::OfPairs(group.call.name.to_owned());
    if group.distinct {
        return gather_pairs(group, statistic);
    }
    let [y, x] = [0, 1].map(|place| group.call.numeric(place)?.cast(SqlType::Float));
    let (y, x) = (y?, x?);
    let paired = |pair: [&Typed; 2]| PAIRED.call((), pair.map(Typed::clone), SqlType::Float);
    let (y, x) = (paired([&y, &x])?, paired([&x, &y])?);
    from_sums(group, statistic, y, x)
}

fn of_distinct_pairs(statistic: &Statistic, columns: &Arguments) -> Result<ScalarValue> {
    reduce(columns, |spread| statistic.of(spread))
}

/// A sum that is needed twice is placed once, so a variance takes three.
fn from_sums(group: &mut Aggregation, statistic: Statistic, y: Typed, x: Typed) -> Result<Typed> {
    let mut terms = vec![x.clone(), y.clone()];
    for (a, b) in [(&x, &x), (&y, &y), (&x, &y)] {
        terms.push(apply(Multiply, a.clone(), b.clone())?);
        terms.push(PRODUCT_ERROR.call((), [a.clone(), b.clone()], SqlType::Float)?);
    }
    let sums = terms.into_iter().map(|term| group.place_sum(term, SqlType::BINARY));
    OF_SUMS.call(statistic, sums.collect::<Result<Vec<_>>>()?, SqlType::Float)
}

/// The first argument, unless the second is NULL.
static PAIRED: Kernel =
    Kernel::new("paired", 1, |(), args| Ok(nullif(&args[0], &is_null(&args[1])?)?));

static PRODUCT_ERROR: Kernel = Kernel::new("product_error", 1, |(), args| {
    let [a, b] = [0, 1].map(|place| args[place].as_primitive::<Float64Type>());
    let is_moderate = |all, x: &f64| all & ((*x == 0.0) | ((x.abs() > 1e-120) & (x.abs() < 1e120)));
    let errors: Float64Array =
        match [a, b].iter().all(|terms| terms.values().iter().fold(true, is_moderate)) {
            true => binary(a, b, |a, b| product_error(a, b) + 0.0)?,
            false => binary(a, b, |a, b| canonical_float(a.mul_add(b, -a * b)))?,
        };
    Ok(Arc::new(errors))
});

/// What rounding takes from `a * b`, by Dekker's method, which is exact unless a part overflows or
/// underflows. A fused multiplication would be a call for each row.
fn product_error(a: f64, b: f64) -> f64 {
    let halves = |x: f64| {
        let scaled = x * f64::from((1 << 27) + 1);
        let high = scaled - (scaled - x);
        (high, x - high)
    };
    let ((a_high, a_low), (b_high, b_low)) = (halves(a), halves(b));
    a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low
}

static OF_SUMS: Kernel<Statistic> = Kernel::new("statistic_of_sums", 1, |statistic, args| {
    let mut columns = Vec::from_iter(args.iter().map(decode));
    let results = (0..args.rows).map(|_| {
        let sums = columns.iter_mut().filter_map(Iterator::next).collect::<Result<Vec<_>>>()?;
        Ok(Spread::of_sums(&sums).and_then(|spread| statistic.of(&spread)).map(canonical_float))
    });
    Ok(Arc::new(results.collect::<Result<Float64Array>>()?))
});

/// Whether rows are a population or a sample. The value is the degrees of freedom of the mean.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Of {
    Population = 0,
    Sample = 1,
}

fn variance(group: &mut Aggregation, of: Of) -> Result<Typed> {
    let value = group.call.numeric(0)?;
    let exact = value.sql_type.digits().filter(|&(_, scale)| scale <= MAX_EXACT_SCALE);
    let Some((_, scale)) = exact else {
        if group.distinct {
            return gather_pairs(group, of);
        }
        let value = value.cast(SqlType::Float)?;
        return from_sums(group, Statistic::Variance(of), value.clone(), value);
    };
    let wide = |value: Typed, scale| value.cast(SqlType::number(MAX_PRECISION, scale));
    let value = wide(value, scale)?;
    let (count, total) = (wide(group.count(value.clone())?, 0)?, group.sum(value.clone())?);
    let mut square = apply(Multiply, value.clone(), value.clone())?;
    let squares = if group.distinct {
        // A value and its negative have one square, so the two signs are summed apart.
        let positive = compare(value, Gt, Typed::integer(0))?.expr;
        let of_positives =
            group.sum(case(vec![(positive.clone(), square.clone())], Typed::integer(0))?)?;
        square = apply(Subtract, Typed::integer(0), square)?;
        let of_others = group.sum(case(vec![(positive, Typed::integer(0))], square)?)?;
        apply(Subtract, of_positives, of_others)?
    } else {
        group.sum(square)?
    };
    let scaled = apply(Multiply, count.clone(), squares)?;
    let spread = apply(Subtract, scaled, apply(Multiply, total.clone(), total)?)?;
    let freedom = apply(Subtract, count.clone(), Typed::integer(of as i64))?;
    let enough = compare(freedom.clone(), Gt, Typed::integer(0))?.expr;
    case(vec![(enough, apply(Divide, spread, apply(Multiply, count, freedom)?)?)], Typed::null())
}

fn deviation(group: &mut Aggregation, of: Of) -> Result<Typed> {
    let variance = variance(group, of)?;
    group.call.delegate("SQRT", vec![variance])
}

fn float_variance(&of: &Of, columns: &Arguments) -> Result<ScalarValue> {
    reduce(columns, |spread| spread.covariance(spread.xx, of))
}

/// The first argument, where the last is not NULL.
fn paired(group: &Aggregation) -> Result<Typed> {
    if_paired(&group.call, 0, group.call.arguments.len() - 1)
}

fn statistic(list: &mut Registry, names: Names, compute: Formula) -> &mut Aggregate {
    list.aggregate(names, 1..=1, |group| gather_pairs(group, ()))
        .reducing(move |(): &(), columns| reduce(columns, compute))
}

/// Gathers y and x, which are the first argument and the last.
fn gather_pairs(group: &mut Aggregation, constants: impl Serialize) -> Result<Typed> {
    let x = group.call.numeric(group.call.arguments.len() - 1)?.cast(SqlType::Float)?;
    // Rounding then does not depend on the order in which the rows came.
    group.order = vec![SortKey::ascending(x.clone())];
    group.gather(vec![paired(group)?, x], constants, SqlType::Float)
}

/// Applies `compute` to the spread of `columns`. The result is NULL if there are no rows.
fn reduce(columns: &[ArrayRef], compute: impl Fn(&Spread) -> Option<f64>) -> Result<ScalarValue> {
    let result = Spread::of(columns).and_then(|spread| compute(&spread));
    Ok(ScalarValue::Float64(result.map(canonical_float)))
}

/// `xx`, `yy` and `xy` are sums of products of the distances from the means.
struct Spread<'a> {
    x: &'a [f64],
    count: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl<'a> Spread<'a> {
    fn of(columns: &'a [ArrayRef]) -> Option<Self> {
        let [y, x] = [0, 1].map(|index| &columns[index].as_primitive::<Float64Type>().values()[..]);
        let count = x.len() as f64;
        // Equal values must be at no distance from their mean, however their sum rounds.
        let mean = |values: &[f64]| {
            let first = *values.first()?;
            let equal = values.iter().all(|&value| value == first);
            Some(if equal { first } else { values.iter().sum::<f64>() / count })
        };
        let (mean_x, mean_y) = (mean(x)?, mean(y)?);
        let (mut xx, mut yy, mut xy) = (0.0, 0.0, 0.0);
        for (dx, dy) in x.iter().zip(y).map(|(x, y)| (x - mean_x, y - mean_y)) {
            (xx, yy, xy) = (xx + dx * dx, yy + dy * dy, xy + dx * dy);
        }
        Some(Self { x, count, mean_x, mean_y, xx, yy, xy })
    }

    /// From the sums that [`from_sums`] places. It has no values for a higher moment.
    fn of_sums(sums: &[FloatSum]) -> Option<Self> {
        let count = Some(sums[0].terms()).filter(|&count| count > 0)? as f64;
        let (x, y) = (sums[0].clone().parts(), sums[1].clone().parts());
        // This is (n Σab - Σa Σb) / n, with only the quotient rounded.
        let centred = |a: &Option<Vec<f64>>, b: &Option<Vec<f64>>, place: usize| {
            let (mut products, mut scaled) = (sums[place].clone(), FloatSum::default());
            products.merge(&sums[place + 1]);
            products.parts()?.into_iter().for_each(|part| scaled.add_product(part, count, 1));
            for (a, b) in a.as_ref()?.iter().flat_map(|a| b.iter().flatten().map(move |b| (a, b))) {
                scaled.add_product(-a, *b, 1);
            }
            b.as_ref().map(|_| scaled.value().unwrap_or(0.0) / count)
        };
        let [xx, yy, xy] = [centred(&x, &x, 2), centred(&y, &y, 4), centred(&x, &y, 6)];
        // Only products that are too small for a float can leave a negative sum of squares.
        let [xx, yy] = [xx, yy].map(|squares| squares.map_or(f64::NAN, |sum| sum.max(0.0)));
        let (mean_x, mean_y) = (sums[0].value()? / count, sums[1].value()? / count);
        Some(Self { x: &[], count, mean_x, mean_y, xx, yy, xy: xy.unwrap_or(f64::NAN) })
    }

    fn covariance(&self, products: f64, of: Of) -> Option<f64> {
        ratio(products, self.count - f64::from(of as u8))
    }

    fn moment(&self, power: i32) -> f64 {
        self.x.iter().map(|x| (x - self.mean_x).powi(power)).sum()
    }
}

fn ratio(dividend: f64, divisor: f64) -> Option<f64> {
    (divisor != 0.0).then(|| dividend / divisor)
}
