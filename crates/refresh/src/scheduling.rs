//! A table's scheduling state, which follows from its own definition and from those upstream.

use freshet_base::{ObjectId, Result, Timestamp};
use freshet_catalog::{Objects, Revision, Suspension};
use freshet_schedule::Graph;

/// So many scheduled refreshes that fail in a row suspend a table.
pub const MAX_FAILURES: u32 = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Scheduling {
    pub suspension: Option<Suspension>,
    /// The suspension is that of a table upstream.
    pub inherited: bool,
    pub resumed_at: Option<Timestamp>,
    /// Since when the table has been defined and scheduled as it is, and what happened then.
    pub valid_from: Timestamp,
    pub revisions: Vec<Revision>,
}

impl Scheduling {
    pub fn of(objects: &Objects, graph: &Graph, table: ObjectId) -> Result<Self> {
        let object = objects.require(table)?;
        let (own, mut inherited, mut resumed_at) = (object.as_dynamic_table()?, Vec::new(), None);
        for input in graph.with_upstream([table]) {
            let input = objects.require(input)?.as_dynamic_table()?;
            inherited.extend(input.suspension);
            resumed_at = resumed_at.max(input.resumed_at.filter(|&at| at >= object.created_at));
        }
        let suspension = own.suspension.or(inherited.into_iter().min_by_key(|it| it.at));
        let event = match suspension {
            Some(suspension) => Some((suspension.at, Revision::Suspend)),
            None => resumed_at.map(|at| (at, Revision::Resume)),
        };
        let (valid_from, revisions) = match event.filter(|(at, _)| *at > own.revised_at) {
            Some((at, revision)) => (at, vec![revision]),
            None => (own.revised_at, own.revised_by.clone()),
        };
        Ok(Self {
            suspension,
            inherited: own.suspension.is_none(),
            resumed_at: resumed_at.filter(|_| suspension.is_none()),
            valid_from,
            revisions,
        })
    }
}
