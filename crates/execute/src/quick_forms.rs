//! Expressions that DataFusion evaluates with more care than they need, as plain loops.
//!
//! - Arrow checks every value of a cast that only gives an integer more digits.
//! - A CASE copies the rows of each branch, so that no other row can make that branch fail.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BooleanArray};
use datafusion::arrow::compute::{interleave, nullif};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{
    Case, ColumnarValue, Expr, ExprSchemable, Volatility, create_udf, lit,
};
use freshet_base::Result;

use crate::expression::is_true;
use crate::plan;

/// All branches are computed for all rows, so there must be few, and no large constant.
const MAX_BRANCHES: usize = 16;
const MAX_LITERAL_BYTES: usize = 256;

/// `value` with the quick form of each part that has one. It then cannot go to a worker.
pub(crate) fn with_quick_forms(value: Expr, input: &DFSchema) -> Result<Expr> {
    let quick = value.transform_down(|part| match part {
        Expr::Cast(cast)
            if matches!(cast.field.data_type(), DataType::Decimal128(19.., 0))
                && cast.expr.get_type(input)? == DataType::Int64 =>
        {
            let wide = cast.field.data_type().clone();
            let run = move |arguments: &[ColumnarValue]| widen(&arguments[0], &wide);
            call("widen", vec![*cast.expr], cast.field.data_type().clone(), input, run)
        }
        Expr::Case(Case { expr: None, ref when_then_expr, ref else_expr })
            if when_then_expr.len() <= MAX_BRANCHES && is_cheap(&part) =>
        {
            let returns = part.get_type(input)?;
            let branches = when_then_expr.iter().flat_map(|(when, then)| [when, then]);
            let mut arguments = Vec::from_iter(branches.chain(else_expr).map(|part| *part.clone()));
            if else_expr.is_none() {
                arguments.push(lit(ScalarValue::try_from(&returns)?));
            }
            call("choose", arguments, returns, input, choose)
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(quick?.data)
}

fn is_cheap(value: &Expr) -> bool {
    let is_large = |part: &Expr| {
        Ok(part.as_literal().is_some_and(|constant| constant.size() > MAX_LITERAL_BYTES))
    };
    !plan::can_fail(value) && value.exists(is_large).is_ok_and(|found| !found)
}

fn call(
    name: &str,
    arguments: Vec<Expr>,
    returns: DataType,
    input: &DFSchema,
    run: impl Fn(&[ColumnarValue]) -> FusionResult<ColumnarValue> + Send + Sync + 'static,
) -> FusionResult<Transformed<Expr>> {
    let types = arguments.iter().map(|argument| argument.get_type(input));
    let types = types.collect::<FusionResult<_>>()?;
    let function = create_udf(name, types, returns, Volatility::Immutable, Arc::new(run));
    Ok(Transformed::yes(function.call(arguments)))
}

fn widen(narrow: &ColumnarValue, wide: &DataType) -> FusionResult<ColumnarValue> {
    let ColumnarValue::Array(narrow) = narrow else { return narrow.cast_to(wide, None) };
    let values = narrow.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
    Ok(ColumnarValue::Array(Arc::new(values.with_data_type(wide.clone()))))
}

/// The arguments are each condition and its result in turn, and then the result for the other rows.
fn choose(arguments: &[ColumnarValue]) -> FusionResult<ColumnarValue> {
    let rows = arguments.iter().find_map(|argument| match argument {
        ColumnarValue::Array(column) => Some(column.len()),
        ColumnarValue::Scalar(_) => None,
    });
    let (branches, otherwise) = arguments.as_chunks();
    if let ([[when, then]], [ColumnarValue::Scalar(constant)], Some(rows)) =
        (branches, otherwise, rows)
        && constant.is_null()
    {
        let fails = BooleanArray::new(!&is_true(&when.to_array(rows)?), None);
        return Ok(nullif(&then.to_array(rows)?, &fails)?.into());
    }
    let results = branches.iter().map(|[_, then]| then).chain(otherwise);
    let results = results.map(|result| result.to_array(1)).collect::<FusionResult<Vec<_>>>()?;
    // A constant has one row, which stands for all.
    let step = |branch: usize| usize::from(results[branch].len() > 1);
    let (last, last_step) = (branches.len(), step(branches.len()));
    let mut picks = Vec::from_iter((0..rows.unwrap_or(1)).map(|row| (last, row * last_step)));
    for (branch, [when, _]) in branches.iter().enumerate().rev() {
        let (holds, step) = (is_true(&when.to_array(picks.len())?), step(branch));
        holds.set_indices().for_each(|row| picks[row] = (branch, row * step));
    }
    let chosen = interleave(&Vec::from_iter(results.iter().map(AsRef::as_ref)), &picks)?;
    Ok(match rows {
        Some(_) => chosen.into(),
        None => ScalarValue::try_from_array(&chosen, 0)?.into(),
    })
}
