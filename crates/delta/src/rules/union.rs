//! Δ(A UNION ALL B) = ΔA + ΔB.
//!
//! ```text
//! A: +(1)               +(1)
//! B: +(1)     gives     +(1)
//!    -(2)               -(2)
//! ```

use datafusion::logical_expr::LogicalPlan;
use freshet_base::Result;
use freshet_execute::{Digest, plan};
use freshet_types::rank::Sought;

use super::{Label, Need, Nulls, Rule};
use crate::plans::Plans;
use crate::program::NodeId;
use crate::step::Step;
use crate::{Bag, Program};

#[derive(Debug)]
struct Union {
    inputs: Vec<NodeId>,
}

pub fn add(program: &mut Program, inputs: Vec<NodeId>) -> NodeId {
    let mut columns = program.columns(inputs[0]);
    for &input in &inputs {
        for (slot, other) in columns.iter_mut().zip(&program.node(input).columns) {
            slot.origin.take_if(|origin| Some(*origin) != other.origin);
        }
    }
    program.add(Union { inputs }, columns)
}

impl Rule for Union {
    fn digest(&self) -> Result<Digest> {
        Digest::of("union/1")
    }

    fn label(&self) -> Label {
        Label { operator: "UNION ALL", rule: "passes the changes on" }
    }

    fn inputs(&self) -> Vec<NodeId> {
        self.inputs.clone()
    }

    fn plan(&self, plans: &Plans) -> Result<LogicalPlan> {
        plan::union_all(self.inputs.iter().map(|&input| plans.of(input)).collect::<Result<_>>()?)
    }

    fn changes(&self, step: &Step, _: NodeId) -> Result<Bag> {
        Ok(Bag::sum(self.inputs.iter().map(|&input| step.change(input).clone())))
    }

    fn route(&self, key: &[usize], _: Nulls) -> Option<Vec<Need>> {
        Some(self.inputs.iter().map(|&input| Need::Lookup(input, key.to_vec())).collect())
    }

    fn lookup(&self, step: &Step, _: NodeId, key: &[usize], sought: Sought) -> Result<Bag> {
        let found = self.inputs.iter().map(|&input| step.search(input, key, sought));
        found.collect::<Result<Vec<_>>>().map(Bag::sum)
    }
}
