//! The first rows of each partition, as in `QUALIFY ROW_NUMBER() OVER (...) = 1`, with their ranks.
//!
//! The output is kept. A change is merged into the kept rows of its partitions, so a new latest row
//! reads one old row however long its history is. For the greatest `n` of each key:
//!
//! ```text
//! kept (a, 5) (b, 7)     +(a, 6)               -(a, 5)  +(a, 6)
//!                        -(b, 2)     gives
//!                        +(c, 1)               +(c, 1)
//! ```
//!
//! A partition whose ranks are all taken may have more rows beyond its last kept one. If it loses
//! so many that those could move up, its first rows are read again, in order. RANK and DENSE_RANK work alike.

use std::sync::Arc;

use datafusion::arrow::array::UInt64Array;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit};
use freshet_base::Result;
use freshet_execute::{Digest, plan};
use freshet_types::{KeyHash, Weighted, batch_of, take_rows};

use super::window::{self, Ranking, Window};
use super::{Label, Nulls, Rule, project};
use crate::lower::{Lowering, exprs_of};
use crate::plans::{Plans, column};
use crate::program::NodeId;
use crate::sorted::{AFTER, BEFORE, Entry, Sorted};
use crate::step::Step;
use crate::stretch::{END, Stretches};
use crate::{Bag, Program};

/// The change has probably deleted some of the first rows that are read again.
const SPARE_ROWS: usize = 4;

#[derive(Debug)]
struct TopRows {
    /// Its one call is `ranking`.
    window: Window,
    ranking: Ranking,
    last_rank: i64,
}

/// Lowers `input`. If it ranks its rows, those whose rank fails `condition` may be left out.
pub fn lower_under(
    lowering: &mut Lowering,
    condition: &Expr,
    input: &LogicalPlan,
) -> Result<NodeId> {
    let mut bounds = split_conjunction(condition).into_iter().filter_map(upper_bound);
    match bounds.find(|(rank, _)| is_window_result(rank, input)) {
        Some((_, last_rank)) => lower_bounded(lowering, input, last_rank.max(1)),
        None => lowering.lower(input),
    }
}

fn lower_bounded(lowering: &mut Lowering, plan: &LogicalPlan, last_rank: i64) -> Result<NodeId> {
    match plan {
        LogicalPlan::Projection(node) => {
            let input = lower_bounded(lowering, &node.input, last_rank)?;
            project::add(&mut lowering.program, input, exprs_of(node)?)
        }
        LogicalPlan::Window(node) => window::lower(lowering, node, Some(last_rank)),
        _ => lowering.lower(plan),
    }
}

fn upper_bound(term: &Expr) -> Option<(&Column, i64)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term else { return None };
    let (value, op, bound) =
        if left.as_literal().is_some() { (right, op.swap()?, left) } else { (left, *op, right) };
    let &ScalarValue::Int64(Some(bound)) = bound.as_literal()? else { return None };
    match op {
        Operator::Eq | Operator::LtEq => Some((bare_column(value)?, bound)),
        Operator::Lt => Some((bare_column(value)?, bound.saturating_sub(1))),
        _ => None,
    }
}

fn bare_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) => bare_column(&alias.expr),
        Expr::Cast(cast) => bare_column(&cast.expr),
        _ => expr.try_as_col(),
    }
}

/// Whether `wanted` is the one column that a window adds, with only projections in between.
fn is_window_result(wanted: &Column, plan: &LogicalPlan) -> bool {
    let place = plan.schema().maybe_index_of_column(wanted);
    match plan {
        LogicalPlan::Projection(node) => place
            .and_then(|place| bare_column(&node.expr[place]))
            .is_some_and(|inner| is_window_result(inner, &node.input)),
        LogicalPlan::Window(node) => {
            node.window_expr.len() == 1 && place == Some(node.input.schema().fields().len())
        }
        _ => false,
    }
}

pub fn add(
    program: &mut Program,
    window: Window,
    ranking: Ranking,
    last_rank: i64,
) -> Result<NodeId> {
    let (partition, columns) = (window.order.partition.clone(), window.columns(program)?);
    let id = program.add(TopRows { window, ranking, last_rank }, columns);
    program.make_searchable(id, partition, Nulls::Sought);
    Ok(id)
}

impl TopRows {
    /// Gives each row of `entries` that is within the ranks to `found`. Says whether all are taken.
    fn rank(&self, entries: &[Entry], time: usize, mut found: impl FnMut(u32, u64, i64)) -> bool {
        let (mut ranker, last) = (self.ranking.start(), self.last_rank as u64);
        for entry in entries.iter().filter(|entry| entry.copies[time] > 0) {
            let apart = if self.ranking == Ranking::RowNumber { entry.copies[time] } else { 1 };
            for _ in 0..apart {
                let copies = entry.copies[time] / apart;
                match ranker.next(entry.peers, copies as u64) {
                    rank if rank <= last => found(entry.row, rank, copies),
                    _ => return true,
                }
            }
        }
        ranker.upcoming() > last
    }

    /// Whether the kept rows and the change are enough to tell the first rows of a partition.
    fn suffices(&self, entries: &[Entry]) -> bool {
        let Some(last) = entries.iter().rposition(|entry| entry.copies[BEFORE] > 0) else {
            return true;
        };
        let is_peer = |entry: &Entry| {
            self.ranking != Ranking::RowNumber && entry.peers == entries[last].peers
        };
        let known =
            last + 1 + entries[last + 1..].iter().take_while(|entry| is_peer(entry)).count();
        !self.rank(entries, BEFORE, |_, _, _| {})
            || self.rank(&entries[..known], AFTER, |_, _, _| {})
    }

    /// The new output for some `partitions` of `sorted`.
    fn output(
        &self,
        step: &Step,
        id: NodeId,
        sorted: &Sorted,
        partitions: Vec<usize>,
    ) -> Result<Bag> {
        let (mut rows, mut ranks, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for partition in partitions {
            self.rank(sorted.entries_of(partition), AFTER, |row, rank, copies| {
                rows.push(row);
                ranks.push(rank);
                weights.push(copies);
            });
        }
        let mut columns = take_rows(&sorted.rows, rows)?.columns().to_vec();
        columns.push(Arc::new(UInt64Array::from(ranks)));
        let rows = batch_of(step.schema(id).clone(), columns, weights.len())?;
        step.emit(Weighted { rows, weights: weights.into() })
    }

    fn merge(&self, step: &Step, id: NodeId, change: Bag, keys: &[KeyHash]) -> Result<Bag> {
        let Window { input, order, seeker, .. } = &self.window;
        if self.ranking == Ranking::RowNumber {
            // Each copy of a row takes a rank of its own.
            let ranks = (keys.len() as u64).saturating_mul(self.last_rank as u64);
            step.resources.hold_rows(ranks.min(change.copies()))?;
        }
        let (kept, schema) = (step.lookup(id, &order.partition, keys)?, step.schema(*input));
        let sorted = Sorted::new(order, schema, kept.clone(), change.clone())?;
        let (kept_enough, lost): (Vec<_>, Vec<_>) = (0..sorted.partitions.len())
            .partition(|&place| self.suffices(sorted.entries_of(place)));

        let mut parts = vec![self.output(step, id, &sorted, kept_enough)?, kept.negated()];
        let rows = (self.last_rank as usize).saturating_add(SPARE_ROWS);
        let mut stretches = Stretches::from_start(
            seeker,
            order,
            &Vec::from_iter(lost.iter().map(|&place| sorted.partitions[place].0)),
            rows,
        );
        while let Some(sorted) = stretches.read(step, &change)? {
            let too_short = (0..sorted.partitions.len())
                .filter(|&place| !self.rank(sorted.entries_of(place), AFTER, |_, _, _| {}));
            too_short.for_each(|place| stretches.widen(place, END));
            parts.push(self.output(
                step,
                id,
                &sorted,
                stretches.settle().into_iter().map(|(place, _)| place).collect(),
            )?);
        }
        Bag::sum(parts).cancel()
    }
}

impl Rule for TopRows {
    fn digest(&self) -> Result<Digest> {
        Digest::of(("top_rows/1", self.last_rank, self.window.digest()?))
    }

    fn label(&self) -> Label {
        let rule =
            "merges the change into the kept rows; reads the next in order when it loses one";
        Label { operator: "TOP ROWS PER KEY", rule }
    }

    fn breaks_ties(&self) -> bool {
        true
    }

    fn inputs(&self) -> Vec<NodeId> {
        vec![self.window.input]
    }

    fn plan(&self, plans: &Plans) -> Result<LogicalPlan> {
        let rank = column(plans.program.width(self.window.input));
        plan::filter(self.window.plan(plans)?, Some(rank.lt_eq(lit(self.last_rank as u64))))
    }

    fn changes(&self, step: &Step, id: NodeId) -> Result<Bag> {
        let merge = |change, keys: &[KeyHash]| self.merge(step, id, change, keys);
        step.by_key(self.window.input, &self.window.order.partition, merge).map(Bag::disjoint_sum)
    }

    fn unique_key(&self, program: &Program) -> Option<Vec<usize>> {
        let rank = (self.last_rank > 1).then(|| program.width(self.window.input));
        match self.ranking {
            Ranking::RowNumber => {
                Some(self.window.order.partition.iter().copied().chain(rank).collect())
            }
            _ => program.unique_key(self.window.input),
        }
    }

    fn has_bookkeeping(&self) -> bool {
        true
    }
}
