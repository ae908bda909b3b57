//! How much of a query a change reaches, estimated from row counts alone.

use crate::{Program, SourceId};

/// In rows of the sources, so it says how much work there is and not how many rows come out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Volume {
    /// After the change.
    pub rows: f64,
    pub inserted: f64,
    pub deleted: f64,
}

impl Volume {
    pub(crate) fn sum(parts: &[Self]) -> Self {
        parts.iter().fold(Self::default(), |sum, part| Self {
            rows: sum.rows + part.rows,
            inserted: sum.inserted + part.inserted,
            deleted: sum.deleted + part.deleted,
        })
    }

    /// A row that the smaller side loses takes its share of the larger side with it. A new row
    /// there seldom has old partners.
    pub(crate) fn joined(a: Self, b: Self) -> Self {
        let (large, small) = if a.rows >= b.rows { (a, b) } else { (b, a) };
        let before = (small.rows + small.deleted - small.inserted).max(1.0);
        let reach = |rows: f64| large.rows * (rows / before).min(1.0);
        let partners = Self {
            rows: 0.0,
            inserted: reach(small.inserted.min(small.deleted)),
            deleted: reach(small.deleted),
        };
        Self::sum(&[large, small, partners])
    }
}

impl Program {
    /// The rows that a step would handle for each that a rebuild would.
    pub fn changed_share(&self, of_source: impl Fn(SourceId) -> Volume) -> f64 {
        let mut volumes = Vec::<Volume>::new();
        for node in &self.nodes {
            let inputs = Vec::from_iter(node.rule.inputs().iter().map(|input| volumes[input.0]));
            volumes.push(node.rule.source().map_or_else(|| node.rule.volume(&inputs), &of_source));
        }
        let Volume { rows, inserted, deleted } = volumes[self.result.0];
        (inserted + deleted) / rows.max(1.0)
    }
}
