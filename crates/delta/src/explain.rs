//! A program as people read it.

use std::time::Duration;

use freshet_base::KeyOrder;

use crate::program::{Node, NodeId};
use crate::{Program, SourceId, StateId};

/// One operator of a program. Its inputs come before it.
#[derive(Clone, Debug)]
pub struct Operator {
    pub name: String,
    pub rule: &'static str,
    /// Places in the program.
    pub inputs: Vec<usize>,
    /// Its cost follows its input, and not the change.
    pub recomputed: bool,
    pub state: Option<StateId>,
    /// The keys by which its source or its state is indexed.
    pub indexes: Vec<String>,
}

/// What one operator did in one refresh.
#[derive(Clone, Copy, Debug)]
pub struct StepMetrics {
    /// From sources and states, by whatever way.
    pub rows_read: u64,
    pub rows_changed: u64,
    pub time: Duration,
}

impl StepMetrics {
    pub fn include(&mut self, other: &Self) {
        self.rows_read += other.rows_read;
        self.rows_changed += other.rows_changed;
        self.time += other.time;
    }
}

pub trait SourceNames {
    fn table(&self, source: SourceId) -> String;
    fn column(&self, source: SourceId, column: usize) -> String;
}

impl Program {
    pub fn explain(&self, names: &dyn SourceNames) -> Vec<Operator> {
        let operator = |Node { rule, columns, state, notes, indexed, .. }: &Node| {
            let column = |&place: &usize| match columns[place].origin {
                Some((source, column)) => names.column(source, column),
                None => format!("#{}", place + 1),
            };
            let list = |places: &[usize]| Vec::from_iter(places.iter().map(column)).join(", ");
            let index = |(key, order): &(Vec<usize>, KeyOrder)| match key
                .split_at(order.partition(key).len())
            {
                (partition, []) => list(partition),
                (partition, sorting) => format!("{} ordered by {}", list(partition), list(sorting))
                    .trim_start()
                    .to_owned(),
            };
            let label = rule.label();
            Operator {
                name: match rule.source() {
                    Some(source) => format!("{} {}", label.operator, names.table(source)),
                    None => label.operator.to_owned(),
                },
                rule: label.rule,
                inputs: rule.inputs().into_iter().map(|NodeId(place)| place).collect(),
                recomputed: rule.is_recomputed(),
                state: state.or(*notes),
                indexes: indexed.iter().filter(|(key, _)| !key.is_empty()).map(index).collect(),
            }
        };
        self.nodes.iter().map(operator).collect()
    }
}
