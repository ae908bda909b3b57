//! The first rows in some order: those that a LIMIT needs, and about as many again to spare.
//!
//! Its output is kept, and is always a prefix of its sorted input. A change is merged into that up
//! to the last kept row; what lies beyond is unknown. When two rows are needed:
//!
//! ```text
//! kept (1) (2) (3) (4)     -(1)  +(9)     now keeps (2) (3) (4)
//! ```
//!
//! The first rows of the input are read again only when fewer rows are left than are needed, and it has more.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::logical_expr::LogicalPlan;
use freshet_base::Result;
use freshet_execute::Digest;
use freshet_types::{KeyHash, Weighted, batch_of};

use super::limit::sort_and_cut;
use super::{Label, Nulls, Rule, aggregate};
use crate::plans::Plans;
use crate::program::NodeId;
use crate::sorted::{AFTER, BEFORE, Entry, Order, Sorted};
use crate::step::Step;
use crate::stretch::{END, Seeker, Stretches};
use crate::{Bag, Program, Resources};

/// A short prefix has at least this share of a chunk to spare.
const CHUNKS_PER_SPARE: usize = 16;

#[derive(Debug)]
struct Prefix {
    input: NodeId,
    /// The number of rows in `input`.
    count: NodeId,
    order: Order,
    seeker: Seeker,
    needed: i64,
}

pub fn add(program: &mut Program, input: NodeId, order: Order, needed: i64) -> Result<NodeId> {
    let count = aggregate::count_rows(program, input)?;
    let seeker = Seeker::along(program, input, &order, Nulls::Sought);
    let id = program.add(Prefix { input, count, order, seeker, needed }, program.columns(input));
    program.make_searchable(count, Vec::new(), Nulls::Sought);
    program.make_searchable(id, Vec::new(), Nulls::Sought);
    Ok(id)
}

impl Prefix {
    fn capacity(&self, resources: &Resources) -> i64 {
        let spare = self.needed.max((resources.chunk_rows / CHUNKS_PER_SPARE) as i64);
        self.needed.saturating_add(spare)
    }

    /// The new first rows. Without an order there is no index, and it takes a scan.
    fn read_again(&self, step: &Step, id: NodeId) -> Result<Bag> {
        let capacity = self.capacity(step.resources);
        let all = Vec::from_iter((!self.order.keys.is_empty()).then(|| KeyHash::of_bytes(&[])));
        let mut stretches =
            Stretches::from_start(&self.seeker, &self.order, &all, capacity as usize);
        while let Some(sorted) = stretches.read(step, step.change(self.input))? {
            if sorted.entries.iter().map(|entry| entry.copies[AFTER]).sum::<i64>() < capacity {
                stretches.widen(0, END);
            }
            if !stretches.settle().is_empty() {
                return step.emit(
                    sorted.take(
                        first_rows(&sorted.entries, capacity)
                            .map(|(entry, copies)| (entry.row, copies)),
                    )?,
                );
            }
        }
        let batches = step.resources.executor.collect(self.plan(&step.plans())?)?;
        let chunks = batches.iter().map(|rows| {
            let rows = batch_of(step.schema(id).clone(), rows.columns().to_vec(), rows.num_rows())?;
            step.emit(Weighted::uniform(rows, 1))
        });
        chunks.collect::<Result<Vec<_>>>().map(Bag::sum)
    }
}

/// Each of `entries`, with how many of its new copies are among the first `room` rows.
fn first_rows(entries: &[Entry], mut room: i64) -> impl Iterator<Item = (&Entry, i64)> {
    entries.iter().map(move |entry| {
        let copies = entry.copies[AFTER].clamp(0, room);
        room -= copies;
        (entry, copies)
    })
}

impl Rule for Prefix {
    fn digest(&self) -> Result<Digest> {
        Digest::of(("prefix/1", self.order.digest()?, self.needed))
    }

    fn label(&self) -> Label {
        let rule = match self.order.keys.is_empty() {
            true => {
                "merges the change into the kept rows; scans its input when the spare ones run out"
            }
            false => {
                "merges the change into the kept rows; reads the next in order when they run out"
            }
        };
        Label { operator: "FIRST ROWS", rule }
    }

    fn breaks_ties(&self) -> bool {
        true
    }

    fn inputs(&self) -> Vec<NodeId> {
        vec![self.input, self.count]
    }

    fn plan(&self, plans: &Plans) -> Result<LogicalPlan> {
        let capacity = self.capacity(plans.resources);
        Ok(sort_and_cut(plans.of(self.input)?, &self.order, 0, Some(capacity)))
    }

    fn changes(&self, step: &Step, id: NodeId) -> Result<Bag> {
        let (kept, change) = (step.old_rows(id)?, step.change(self.input));
        let count = step.old_rows(self.count)?.concat(step.schema(self.count))?.rows;
        let rows_before: i64 = count.column(0).as_primitive::<Int64Type>().values().iter().sum();
        let sorted = Sorted::new(&self.order, step.schema(id), kept.clone(), change.clone())?;
        let known = match sorted.entries.iter().rposition(|entry| entry.copies[BEFORE] > 0) {
            Some(last) if kept.total_weight() < rows_before => &sorted.entries[..=last],
            _ => &sorted.entries,
        };
        let known_rows: i64 = known.iter().map(|entry| entry.copies[AFTER].max(0)).sum();
        if known_rows < self.needed.min(rows_before + change.total_weight()) {
            return Ok(Bag::sum([kept.negated(), self.read_again(step, id)?]));
        }
        let first = first_rows(known, self.capacity(step.resources));
        step.emit(
            sorted.take(first.map(|(entry, copies)| (entry.row, copies - entry.copies[BEFORE])))?,
        )
    }

    fn unique_key(&self, program: &Program) -> Option<Vec<usize>> {
        program.unique_key(self.input)
    }
}
