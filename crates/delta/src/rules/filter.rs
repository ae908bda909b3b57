//! Δ filter(R) = filter(ΔR). For `n > 1`:
//!
//! ```text
//! +(1)
//! +(2)      gives     +(2)
//! -(3)                -(3)
//! ```
//!
//! A row for which the condition is NULL is dropped, whatever its sign.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use freshet_base::Result;
use freshet_execute::{Digest, Predicate, plan, reads_clock};
use freshet_types::Weighted;
use freshet_types::rank::Sought;

use super::{Label, Need, Nulls, Rule, moving_filter};
use crate::plans::Plans;
use crate::program::NodeId;
use crate::step::Step;
use crate::{Bag, Program};

#[derive(Debug)]
struct Filter {
    input: NodeId,
    condition: Condition,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub expr: Expr,
    compiled: Predicate,
}

impl Condition {
    pub fn compile(expr: Expr, schema: &SchemaRef) -> Result<Self> {
        let compiled = Predicate::compile([&expr], &DFSchema::try_from(schema.clone())?)?;
        Ok(Self { expr, compiled })
    }

    pub fn matches(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        self.compiled.matches(rows)
    }

    pub fn apply(&self, chunk: &Weighted) -> Result<Weighted> {
        let matches = self.matches(&chunk.rows)?;
        chunk.select(|row, _| matches.value(row))
    }
}

pub fn add(program: &mut Program, input: NodeId, expr: Expr) -> Result<NodeId> {
    if reads_clock(&expr) {
        return moving_filter::on_clock(program, input, expr);
    }
    let condition = Condition::compile(expr, &program.node(input).schema)?;
    Ok(program.add(Filter { input, condition }, program.columns(input)))
}

impl Rule for Filter {
    fn digest(&self) -> Result<Digest> {
        Digest::of(("filter/1", Digest::of_exprs([&self.condition.expr])?))
    }

    fn label(&self) -> Label {
        Label { operator: "FILTER", rule: "applied to the change" }
    }

    fn inputs(&self) -> Vec<NodeId> {
        vec![self.input]
    }

    fn plan(&self, plans: &Plans) -> Result<LogicalPlan> {
        plan::filter(plans.of(self.input)?, Some(self.condition.expr.clone()))
    }

    fn changes(&self, step: &Step, _: NodeId) -> Result<Bag> {
        step.change(self.input)
            .map_one_to_one(|chunk| step.evaluate(chunk, |chunk| self.condition.apply(chunk)))
    }

    fn route(&self, key: &[usize], _: Nulls) -> Option<Vec<Need>> {
        Some(vec![Need::Lookup(self.input, key.to_vec())])
    }

    fn lookup(&self, step: &Step, _: NodeId, key: &[usize], sought: Sought) -> Result<Bag> {
        step.search(self.input, key, sought)?.map(|chunk| self.condition.apply(chunk))
    }

    fn unique_key(&self, program: &Program) -> Option<Vec<usize>> {
        program.unique_key(self.input)
    }

    fn has_bookkeeping(&self) -> bool {
        true
    }
}
