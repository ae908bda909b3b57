//! Comparisons, IN and LIKE.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::compute::ilike;
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr};
use freshet_base::Result;
use freshet_types::SqlType;

use super::bad_argument;
use crate::kernel;
use crate::portable::{Following, Step};
use crate::typed::{Typed, invalid_arguments, unify};

pub fn compare(left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
    let (operands, _) = unify(&operator.to_string(), vec![left, right])?;
    let exprs = comparables(operands)?.into_iter();
    Ok(exprs
        .reduce(|left, right| binary_expr(left, operator, right))
        .map_or_else(Typed::null, Typed::boolean))
}

pub fn in_list(needle: Typed, list: Vec<Typed>, negated: bool) -> Result<Typed> {
    let (values, _) = unify("IN", [needle].into_iter().chain(list).collect())?;
    let mut values = comparables(values)?;
    let list = values.split_off(1);
    Ok(Typed::boolean(values.swap_remove(0).in_list(list, negated)))
}

fn comparables(values: Vec<Typed>) -> Result<Vec<Expr>> {
    values.into_iter().map(|value| Ok(value.comparable()?.expr)).collect()
}

/// `value` where a truth is expected.
pub fn condition(value: Typed, place: &str) -> Result<Expr> {
    if value.sql_type.is_temporal() {
        return Err(invalid_arguments(place, &[value]));
    }
    Ok(value.cast(SqlType::Boolean)?.expr)
}

pub fn like(
    text: Typed,
    pattern: Typed,
    escape: Option<Typed>,
    ignore_case: bool,
) -> Result<Typed> {
    let escape = escape.map(|escape| escape.constant("ESCAPE")?.text()).transpose()?.flatten();
    let mut characters = escape.iter().flat_map(|escape| escape.chars());
    let (escape, None) = (characters.next(), characters.next()) else {
        return Err(bad_argument("The ESCAPE of LIKE must be one character."));
    };
    let pattern = like_pattern(pattern.cast(SqlType::TEXT)?, escape);
    let (text, pattern) = (Box::new(text.cast(SqlType::TEXT)?.expr), Box::new(pattern.expr));
    Ok(Typed::boolean(Expr::Like(Like::new(false, text, pattern, None, ignore_case))))
}

pub fn like_pattern(pattern: Typed, escape: Option<char>) -> Typed {
    let _recipe = Following::step(Step::LikePattern { escape }, [&pattern]);
    kernel::call(format!("like_pattern_{escape:?}"), [pattern], SqlType::TEXT, move |args| {
        let patterns = args[0].as_string::<i32>().iter();
        Ok(Arc::new(
            patterns.map(|pattern| Some(arrow_pattern(pattern?, escape))).collect::<StringArray>(),
        ))
    })
}

/// The LIKE of SHOW, which ignores case.
pub fn like_matches(text: &str, pattern: &str) -> Result<bool> {
    let pattern = StringArray::new_scalar(arrow_pattern(pattern, Some('\\')));
    Ok(ilike(&StringArray::from(vec![text]), &pattern)?.value(0))
}

/// Arrow always escapes with a backslash. Snowflake has no escape unless one is named.
fn arrow_pattern(pattern: &str, escape: Option<char>) -> String {
    let (mut translated, mut characters) = (String::new(), pattern.chars());
    while let Some(mut character) = characters.next() {
        let escaped = Some(character) == escape;
        if escaped {
            character = characters.next().unwrap_or(character);
        }
        if character == '\\' || (escaped && matches!(character, '%' | '_')) {
            translated.push('\\');
        }
        translated.push(character);
    }
    translated
}
