//! The time of a refresh, as a parameter of a plan that is compiled once.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Placeholder;
use freshet_types::SqlType;

/// A TIMESTAMP_LTZ. It must be replaced before the plan can run.
pub fn clock() -> Expr {
    let field = Field::new("clock", SqlType::TIMESTAMP_LTZ.to_arrow(), true);
    Expr::Placeholder(Placeholder::new_with_field("$clock".to_owned(), Some(Arc::new(field))))
}

pub fn is_clock(expr: &Expr) -> bool {
    matches!(expr, Expr::Placeholder(_))
}

pub fn reads_clock(expr: &Expr) -> bool {
    expr.exists(|part| Ok(is_clock(part))).unwrap_or(true)
}
