//! What the next refresh of some tables would do, without doing it.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_base::{Code, ObjectId, Result};
use freshet_catalog::{Action, Objects};

use crate::attempt::inputs_failed;
use crate::compile::{Reached, RunObjects};
use crate::decide::Decision;
use crate::plan::Planner;
use crate::{Caller, Refresher, graph_of};

#[derive(Clone, Debug)]
pub struct Prediction {
    pub action: Action,
    pub reinit_reason: Option<String>,
    reached: Reached,
}

impl Refresher {
    /// For `tables` and all that is upstream of them, among `objects`, which need not be committed.
    /// An input that has work to do is taken to change, and no query is run to find bad data.
    pub fn predict(
        &self,
        objects: &Arc<Objects>,
        tables: &[ObjectId],
        caller: Option<&Caller>,
    ) -> Result<HashMap<ObjectId, Result<Prediction>>> {
        let (graph, mut predictions) =
            (graph_of(objects)?, HashMap::<_, Result<Prediction>>::new());
        for id in graph.with_upstream(tables.iter().copied()) {
            let (table, progress) = (objects.require(id)?, self.store.catalog().progress(id));
            let now = self.store.snapshot().at;
            let predict = || {
                let run_as = table.as_dynamic_table()?.run_as.as_ref().map(|it| &it.user);
                let mut objects = RunObjects {
                    user: caller.map(|it| &it.user).or(run_as).cloned(),
                    ..RunObjects::new(objects.clone())
                };
                for input in graph.upstream(id) {
                    match predictions.get(input) {
                        Some(Ok(it)) => drop(
                            objects
                                .upstream
                                .insert(*input, Reached { version: now, ..it.reached.clone() }),
                        ),
                        Some(Err(error)) if error.code() == Code::UPSTREAM_FAILED => {
                            return Err(error.clone());
                        }
                        Some(Err(error)) => {
                            let name = objects
                                .at_start
                                .qualified_name(objects.at_start.require(*input)?)?;
                            return Err(inputs_failed(&name.to_string(), error.message()));
                        }
                        None => {}
                    }
                }
                let contents = progress.as_ref().and_then(|progress| progress.contents.as_ref());
                let planner = Planner {
                    refresher: self,
                    objects: &objects,
                    graph: &graph,
                    table,
                    contents,
                    caller,
                };
                let plan = planner.plan(now)?;
                planner.warehouse(&plan.decision)?;
                let action = plan.decision.action(table.as_dynamic_table()?.mode);
                // An incremental step that only follows a source's columns writes no row.
                let idle = plan.changed_inputs.is_empty()
                    && !plan.inputs.compiled.reads_clock
                    && objects.upstream.values().all(|input| !input.may_change);
                let may_change =
                    !(idle && matches!(plan.decision, Decision::NoData | Decision::Incremental));
                let reached = Reached { object: plan.table, version: now, may_change };
                Ok(Prediction {
                    action,
                    reinit_reason: plan.decision.reason().map(str::to_owned),
                    reached,
                })
            };
            predictions.insert(id, predict());
        }
        Ok(predictions)
    }
}
