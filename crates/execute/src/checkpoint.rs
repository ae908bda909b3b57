//! Makes a plan stop when it is dropped. DataFusion yields only as it reads, and a join can turn
//! one batch into hours of work.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use freshet_base::Result;

pub fn interruptible(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let yielding = plan.transform_up(|node| {
        Ok(match node.children().len() {
            2 => Transformed::yes(Arc::new(CooperativeExec::new(node)) as _),
            _ => Transformed::no(node),
        })
    });
    Ok(yielding?.data)
}
