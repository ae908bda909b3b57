//! The general rule, for any deterministic operator: Δ f(R) = f(R₁) - f(R₀).
//!
//! It runs that one operator again, over the current output of its inputs, and passes on the
//! difference from its kept output. For `RANK() OVER (ORDER BY n)`, after `+(3)`:
//!
//! ```text
//! kept (2, 1)   new (2, 1)               +(3, 2)
//!      (5, 2)       (3, 2)     gives     -(5, 2)
//!                   (5, 3)               +(5, 3)
//! ```
//!
//! The old side is read and never computed, so a retraction is exact even where the operator may
//! answer differently each time. Its cost follows its input, not the change. Some recursions, some
//! windows without PARTITION BY and OFFSET without LIMIT get this rule, and so do constant rows.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use freshet_base::Result;
use freshet_execute::{Digest, carry, plan};
use freshet_types::{Weighted, batch_of};

use super::{Label, Rule};
use crate::lower::{Lowering, forbid_clock};
use crate::placeholder::{Placeholder, StandsFor, stands_for};
use crate::plans::{Plans, by_place};
use crate::program::NodeId;
use crate::step::Step;
use crate::{Bag, Program};

#[derive(Debug)]
struct Recompute {
    name: &'static str,
    inputs: Vec<NodeId>,
    /// Scans a placeholder for each input.
    operator: LogicalPlan,
    ties: Ties,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    Broken,
    Arbitrary,
}

pub fn add(
    program: &mut Program,
    name: &'static str,
    input: NodeId,
    operator: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>,
    ties: Ties,
) -> Result<NodeId> {
    let operator = operator(by_place(placeholder(program, input)?, 0)?)?;
    Ok(Recompute { name, inputs: vec![input], operator, ties }.add_to(program))
}

pub fn lower(lowering: &mut Lowering, plan: &LogicalPlan) -> Result<NodeId> {
    let mut inputs = Vec::new();
    let operator = cut_out(lowering, plan.clone(), &mut inputs)?;
    let name = match operator {
        LogicalPlan::RecursiveQuery(_) => "RECURSION",
        _ if inputs.is_empty() => "VALUES",
        _ => "OTHER",
    };
    let orders = |node: &_| Ok(matches!(node, LogicalPlan::Window(_) | LogicalPlan::Limit(_)));
    let ties = if operator.exists(orders)? { Ties::Arbitrary } else { Ties::Broken };
    Ok(Recompute { name, inputs, operator, ties }.add_to(&mut lowering.program))
}

/// Lowers the inputs of `operator`, and leaves placeholders for them. What reads the previous round
/// of a recursion is part of the operator.
fn cut_out(
    lowering: &mut Lowering,
    operator: LogicalPlan,
    inputs: &mut Vec<NodeId>,
) -> Result<LogicalPlan> {
    forbid_clock(&operator)?;
    let mut replace = |child: LogicalPlan| {
        if plan::is_unfinished_recursion(&child) {
            return cut_out(lowering, child, inputs);
        }
        let input = lowering.lower(&child)?;
        inputs.push(input);
        plan::rename(placeholder(&lowering.program, input)?, child.schema().columns())
    };
    Ok(operator.map_children(|child| replace(child).map(Transformed::yes).map_err(carry))?.data)
}

fn placeholder(program: &Program, input: NodeId) -> Result<LogicalPlan> {
    let schema = program.node(input).schema.clone();
    plan::scan("input", Arc::new(Placeholder { stands_for: StandsFor::Node(input), schema }))
}

impl Recompute {
    fn add_to(self, program: &mut Program) -> NodeId {
        let fields = self.operator.schema().fields().iter();
        let columns = fields.map(|field| field.data_type().clone().into()).collect();
        let id = program.add(self, columns);
        program.keep(id);
        id
    }
}

impl Rule for Recompute {
    fn digest(&self) -> Result<Digest> {
        Digest::of(("recompute/1", Digest::of_plan(&self.operator)?))
    }

    fn label(&self) -> Label {
        let rule = if self.inputs.is_empty() {
            "never changes"
        } else {
            "recomputed whole; passes on the difference"
        };
        Label { operator: self.name, rule }
    }

    fn breaks_ties(&self) -> bool {
        true
    }

    fn inputs(&self) -> Vec<NodeId> {
        self.inputs.clone()
    }

    fn plan(&self, plans: &Plans) -> Result<LogicalPlan> {
        let filled = self.operator.clone().transform_up(|node| match stands_for(&node) {
            Some(StandsFor::Node(input)) => {
                let input =
                    plans.of(input).and_then(|input| plan::rename(input, node.schema().columns()));
                input.map(Transformed::yes).map_err(carry)
            }
            _ => Ok(Transformed::no(node)),
        });
        by_place(filled?.data, 0)
    }

    fn changes(&self, step: &Step, id: NodeId) -> Result<Bag> {
        if self.inputs.is_empty() {
            return Ok(Bag::default());
        }
        // As a plan, so that only the difference has to fit in memory.
        let (plans, width) = (step.plans(), step.schema(id).fields().len());
        let difference = plan::difference(self.plan(&plans)?, plans.of(id)?)?;
        let chunks = step.resources.executor.collect(difference)?.into_iter().map(|mut rows| {
            let weights = rows.remove_column(width).as_primitive::<Int64Type>().values().clone();
            let rows = batch_of(step.schema(id).clone(), rows.columns().to_vec(), weights.len())?;
            step.emit(Weighted { rows, weights })
        });
        chunks.collect::<Result<Vec<_>>>().map(Bag::disjoint_sum)
    }

    fn is_repeatable(&self) -> bool {
        self.ties == Ties::Broken
    }

    fn is_recomputed(&self) -> bool {
        !self.inputs.is_empty()
    }
}
