//! Whether one predicate follows from another. It may miss an implication, which costs a rebuild,
//! and never finds one that does not hold.

use std::cmp::Ordering;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr};

pub fn implies(given: &Expr, wanted: &Expr) -> bool {
    let all = |expr, operator| parts(expr, operator).unwrap_or_default();
    if given == wanted {
        true
    } else if let Some(cases) = parts(given, Operator::Or) {
        cases.iter().all(|case| implies(case, wanted))
    } else if let Some(terms) = parts(wanted, Operator::And) {
        terms.iter().all(|term| implies(given, term))
    } else {
        all(wanted, Operator::Or).iter().any(|case| implies(given, case))
            || all(given, Operator::And).iter().any(|term| implies(term, wanted))
            || bound(given)
                .zip(bound(wanted))
                .is_some_and(|(given, wanted)| is_within(given, wanted))
            || [given, wanted].map(Expr::as_literal) == [None, Some(&true.into())]
            || given.as_literal() == Some(&false.into())
    }
}

/// The operands of an AND or an OR. An IN list is an OR.
fn parts(expr: &Expr, operator: Operator) -> Option<Vec<Expr>> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op, .. }) if *op == operator => {
            let operands = split_binary(expr, operator);
            Some(operands.into_iter().cloned().collect())
        }
        Expr::InList(test) if operator == Operator::Or && !test.negated => {
            let equal = |value: &Expr| binary_expr(*test.expr.clone(), Operator::Eq, value.clone());
            Some(test.list.iter().map(equal).collect())
        }
        _ => None,
    }
}

type Bound<'a> = (&'a Expr, Operator, &'a ScalarValue);

fn bound(test: &Expr) -> Option<Bound<'_>> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else { return None };
    let bound = match right.as_literal() {
        Some(limit) => (&**left, *op, limit),
        None => (&**right, op.swap()?, left.as_literal()?),
    };
    (!bound.2.is_null()).then_some(bound)
}

fn is_within((value, given, limit): Bound, (other, wanted, wanted_limit): Bound) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    value == other
        && match limit.partial_cmp(wanted_limit) {
            Some(Ordering::Less) => matches!((given, wanted), (Lt | LtEq | Eq, Lt | LtEq)),
            Some(Ordering::Greater) => matches!((given, wanted), (Gt | GtEq | Eq, Gt | GtEq)),
            Some(Ordering::Equal) => {
                given == wanted || matches!((given, wanted), (Lt | Eq, LtEq) | (Gt | Eq, GtEq))
            }
            None => false,
        }
}
