//! An aggregate over a whole partition needs no sort, if its input is cheap to read twice.
//!
//! ```text
//! SELECT n / SUM(n) OVER (PARTITION BY k) FROM t
//!
//! SELECT n / total FROM t JOIN (SELECT k, SUM(n) AS total FROM t GROUP BY k) USING (k)
//! ```

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, Operator, TableProviderFilterPushDown, Window,
    WindowFunctionDefinition, binary_expr,
};
use freshet_base::Result;

use crate::function::Maintenance;
use crate::{carry, plan};

pub(crate) fn join_whole_windows(query: LogicalPlan) -> Result<LogicalPlan> {
    let joined = query.transform_up(|node| match &node {
        LogicalPlan::Window(window) if is_table(&window.input) => {
            Ok(as_join(window).map_err(carry)?.map_or(Transformed::no(node), Transformed::yes))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(joined?.data)
}

/// Whether `node` only picks rows and columns of a table that takes filters, as a stored one does.
fn is_table(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::TableScan(scan) => {
            let support = scan.source.supports_filters_pushdown(&[&Expr::default()]);
            support.is_ok_and(|support| support == [TableProviderFilterPushDown::Exact])
        }
        LogicalPlan::Projection(chosen) => {
            !chosen.expr.iter().any(plan::can_fail) && is_table(&chosen.input)
        }
        _ => false,
    }
}

fn as_join(window: &Window) -> Result<Option<LogicalPlan>> {
    let (mut keys, mut calls) = (Vec::new(), Vec::new());
    let results = window.schema.columns().split_off(window.input.schema().fields().len());
    for (call, name) in window.window_expr.iter().zip(results) {
        let Expr::WindowFunction(call) = call.clone().unalias() else { return Ok(None) };
        let WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(function), params } =
            *call
        else {
            return Ok(None);
        };
        let (frame, mut operands) =
            (&params.window_frame, params.args.iter().chain(&params.partition_by));
        if !(frame.start_bound.is_unbounded()
            && frame.end_bound.is_unbounded()
            && params.order_by.is_empty())
            || Maintenance::of(&function).gathers()
            || operands.any(Expr::is_volatile)
        {
            return Ok(None);
        }
        let call = AggregateFunction::new_udf(
            function,
            params.args,
            params.distinct,
            None,
            Vec::new(),
            None,
        );
        calls.push(Expr::AggregateFunction(call).alias_qualified(name.relation, name.name));
        keys = params.partition_by;
    }
    let names = Vec::from_iter((0..keys.len()).map(|place| format!("partition_key{place}")));
    let named = keys.iter().zip(&names).map(|(key, name)| key.clone().alias(name)).collect();
    let groups = plan::aggregate(window.input.as_ref().clone(), named, calls)?;
    let equal = |(key, name)| binary_expr(key, Operator::IsNotDistinctFrom, plan::column(name));
    let on = plan::connect(keys.into_iter().zip(names).map(equal).collect(), Operator::And);
    let joined = plan::join(window.input.as_ref().clone(), groups, JoinType::Inner, on)?;
    plan::project(joined, window.schema.columns().into_iter().map(Expr::Column)).map(Some)
}
