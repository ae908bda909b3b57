//! The clock, as a table of one row that every refresh replaces.
//!
//! ```text
//! last refresh at 09:00, this one at 09:10     gives     -(09:00)  +(09:10)
//! ```

use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use freshet_base::Result;
use freshet_execute::{Digest, clock_at};
use freshet_types::rank::Sought;
use freshet_types::{SqlType, Weighted, batch_of};

use super::{Label, Need, Nulls, Rule};
use crate::plans::{Plans, select};
use crate::program::NodeId;
use crate::sorted::{AFTER, BEFORE};
use crate::step::Step;
use crate::{Bag, Program};

#[derive(Debug)]
struct Clock;

pub fn add(program: &mut Program) -> NodeId {
    program.add(Clock, vec![SqlType::TIMESTAMP_LTZ.to_arrow().into()])
}

fn row(step: &Step, id: NodeId, time: usize, weight: i64) -> Result<Weighted> {
    let column = clock_at(step.tables.data_timestamps()[time])?.to_array()?;
    Ok(Weighted::uniform(batch_of(step.schema(id).clone(), vec![column], 1)?, weight))
}

impl Rule for Clock {
    fn digest(&self) -> Result<Digest> {
        Digest::of("clock/1")
    }

    fn label(&self) -> Label {
        Label { operator: "CLOCK", rule: "moves to the new data timestamp" }
    }

    fn inputs(&self) -> Vec<NodeId> {
        Vec::new()
    }

    fn plan(&self, plans: &Plans) -> Result<LogicalPlan> {
        let now = clock_at(plans.tables.data_timestamps()[AFTER])?;
        select(LogicalPlanBuilder::empty(true).build()?, [lit(now)])
    }

    fn changes(&self, step: &Step, id: NodeId) -> Result<Bag> {
        Ok(Bag::from_iter([row(step, id, BEFORE, -1)?, row(step, id, AFTER, 1)?]))
    }

    fn route(&self, key: &[usize], _: Nulls) -> Option<Vec<Need>> {
        key.is_empty().then(Vec::new)
    }

    fn lookup(&self, step: &Step, id: NodeId, _: &[usize], _: Sought) -> Result<Bag> {
        Ok(Bag::from_iter([row(step, id, BEFORE, 1)?]))
    }
}
