//! Finds the partners of rows on the other side of a join.
//!
//! Weights multiply. A NULL key matches nothing, unless that key is IS NOT DISTINCT FROM. Without
//! a key or a band, every row is a candidate.

use std::iter::successors;

use datafusion::arrow::array::{Array, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator};
use freshet_base::Result;
use freshet_execute::Digest;
use freshet_execute::plan::{self, Comparison};
use freshet_types::rank::RankRange;
use freshet_types::{KeyHash, KeyMap, Weighted, batch_of, hash_rows};
use rayon::prelude::*;

use super::band::{Band, SortedRows};
use super::{LEFT, RIGHT};
use crate::bag::too_many_copies;
use crate::plans::{Plans, by_place, column};
use crate::program::NodeId;
use crate::rules::Nulls;
use crate::rules::filter::Condition;
use crate::step::Step;
use crate::{Bag, Program};

#[derive(Clone, Debug)]
pub struct Pairing {
    pub sides: [Side; 2],
    /// For each key, `Eq` or `IsNotDistinctFrom`.
    pub equalities: Vec<Operator>,
    /// For each side, if the condition has inequalities.
    pub bands: Option<[Band; 2]>,
    /// The rest of the condition, over the columns of both sides.
    pub residual: Option<Condition>,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub input: NodeId,
    pub width: usize,
    pub key: Vec<usize>,
}

/// Rows of one side. Those that can have a partner are chained by key and by sign.
pub struct Hashed {
    side: usize,
    pub rows: Weighted,
    pub hashes: Vec<KeyHash>,
    /// The last insertion of each key, and its last deletion.
    last: KeyMap<[Option<u32>; 2]>,
    earlier: Vec<Option<u32>>,
    /// The same rows in the order of their band, if the join has bands.
    sorted: Option<SortedRows>,
}

impl Hashed {
    pub fn keys(&self) -> Vec<KeyHash> {
        self.last.keys().copied().collect()
    }

    pub fn has(&self, key: &KeyHash) -> bool {
        self.last.contains_key(key)
    }

    /// The candidates for a row with `key` and `weight`, and with `range` if the join has bands.
    fn matches(
        &self,
        key: &KeyHash,
        range: Option<RankRange>,
        weight: i64,
        signs: Signs,
    ) -> impl Iterator<Item = u32> {
        let [inserted, deleted] =
            self.last.get(key).copied().filter(|_| self.sorted.is_none()).unwrap_or_default();
        let chain = move |last| successors(last, move |&row: &u32| self.earlier[row as usize]);
        let inserted = inserted.filter(|_| signs == Signs::Any || weight > 0);
        let deleted = deleted.filter(|_| signs == Signs::Any || weight < 0);
        let in_range = self
            .sorted
            .as_ref()
            .zip(range)
            .into_iter()
            .flat_map(|(sorted, range)| sorted.within(range));
        let is_alike = move |&row: &u32| {
            signs == Signs::Any || self.rows.weights[row as usize].signum() == weight.signum()
        };
        chain(inserted).chain(chain(deleted)).chain(in_range.filter(is_alike))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signs {
    Any,
    Alike,
}

impl Pairing {
    pub fn digest(&self) -> Result<Digest> {
        let residual = Digest::of_exprs(self.residual.iter().map(|residual| &residual.expr))?;
        let strict =
            Vec::from_iter(self.equalities.iter().map(|equality| *equality == Operator::Eq));
        Digest::of((self.sides.each_ref().map(|side| &side.key), strict, residual))
    }

    pub fn nulls(&self) -> Nulls {
        if self.equalities.contains(&Operator::Eq) { Nulls::Skipped } else { Nulls::Sought }
    }

    /// Lets each side be looked up by its key, unless a band does that.
    pub fn make_searchable(&self, program: &mut Program) {
        for side in self.sides.iter().filter(|_| self.bands.is_none()) {
            program.make_searchable(side.input, side.key.clone(), self.nulls());
        }
    }

    /// Where the columns of `side` start in a pair.
    pub fn start(&self, side: usize) -> usize {
        if side == LEFT { 0 } else { self.sides[LEFT].width }
    }

    /// The columns of the key of `side` in which NULL matches nothing.
    pub fn strict_key(&self, side: usize) -> impl Iterator<Item = usize> {
        let key = self.sides[side].key.iter().zip(&self.equalities);
        key.filter(|(_, equality)| **equality == Operator::Eq).map(|(&place, _)| place)
    }

    /// A validity mask of the rows of `side` whose key can match. `None` if all can.
    pub fn matchable(&self, side: usize, rows: &RecordBatch) -> Option<NullBuffer> {
        let nulls = self.strict_key(side).map(|place| rows.column(place).nulls());
        nulls.fold(None, |all, nulls| NullBuffer::union(all.as_ref(), nulls))
    }

    pub fn hash(&self, step: &Step, side: usize, rows: &Bag) -> Result<Hashed> {
        let Side { input, key, .. } = &self.sides[side];
        let (hashes, rows) = (rows.hashes(key)?.concat(), rows.concat(step.schema(*input))?);
        let matchable = self.matchable(side, &rows.rows);
        let mut last =
            KeyMap::<[Option<u32>; 2]>::with_capacity_and_hasher(hashes.len(), Default::default());
        let can_match = |row: usize| matchable.as_ref().is_none_or(|valid| valid.is_valid(row));
        let chain = |(&hash, row): (&KeyHash, u32)| {
            let sign = usize::from(rows.weights[row as usize] < 0);
            can_match(row as usize)
                .then(|| last.entry(hash).or_default()[sign].replace(row))
                .flatten()
        };
        let earlier = hashes.iter().zip(0..).map(chain).collect();
        let sorted =
            self.bands.as_ref().map(|bands| bands[side].sort(&rows.rows, can_match)).transpose()?;
        Ok(Hashed { side, rows, hashes, last, earlier, sorted })
    }

    /// The rows of the other side that had the keys of `rows` before the change, and their bands.
    pub fn old_partners(&self, step: &Step, rows: &Hashed) -> Result<Bag> {
        let other = &self.sides[1 - rows.side];
        let Some(band) = self.bands.as_ref().map(|bands| &bands[1 - rows.side]) else {
            return step.lookup(other.input, &other.key, &rows.keys());
        };
        let ranges = band.ranges(&rows.rows.rows, &rows.hashes)?.into_iter().flatten();
        band.seeker.read(step, &Vec::from_iter(ranges.filter(|range| rows.has(&range.partition))))
    }

    /// Joins `built` with `probe`, which is of the other side.
    pub fn pair(
        &self,
        step: &Step,
        schema: &SchemaRef,
        built: &Hashed,
        probe: &Bag,
        signs: Signs,
    ) -> Result<Bag> {
        if built.last.is_empty() {
            return Ok(Bag::default());
        }
        let join_chunk = |chunk: &Weighted| {
            let hashes = hash_rows(&chunk.rows, &self.sides[1 - built.side].key)?;
            let ranges =
                self.bands.as_ref().map(|bands| bands[built.side].ranges(&chunk.rows, &hashes));
            let mut ranges = ranges.transpose()?.unwrap_or_default().into_iter();
            let pairs = hashes.iter().zip(&chunk.weights).zip(0..);
            let mut pairs = pairs
                .flat_map(|((hash, &weight), row)| {
                    built
                        .matches(hash, ranges.next().flatten(), weight, signs)
                        .map(move |partner| (partner, row))
                })
                .peekable();
            let weights = |&(partner, row): &(u32, u32)| {
                (built.rows.weights[partner as usize], chunk.weights[row as usize])
            };

            let mut joined = Vec::new();
            while pairs.peek().is_some() {
                let some: Vec<_> = pairs.by_ref().take(step.resources.chunk_rows).collect();
                let weights =
                    some.iter().map(weights).map(product).collect::<Result<Vec<_>>>()?.into();
                let (partners, rows): (Vec<_>, Vec<_>) = some.iter().copied().unzip();
                let mut halves = [
                    take_arrays(built.rows.rows.columns(), &UInt32Array::from(partners), None)?,
                    take_arrays(chunk.rows.columns(), &UInt32Array::from(rows), None)?,
                ];
                halves.rotate_left(built.side);
                let rows = batch_of(schema.clone(), halves.concat(), some.len())?;
                let pairs = Weighted { rows, weights };
                joined.push(step.evaluate(&pairs, |pairs| match &self.residual {
                    Some(residual) => residual.apply(pairs),
                    None => Ok(pairs.clone()),
                })?);
            }
            Ok(Bag::from_iter(joined))
        };
        probe.chunks().par_iter().map(join_chunk).collect::<Result<Vec<_>>>().map(Bag::sum)
    }

    /// The positions of `key` within `side`, if all its columns come from that side.
    pub fn within(&self, side: usize, key: &[usize]) -> Option<Vec<usize>> {
        key.iter().map(|&place| self.own_place(side, place)).collect()
    }

    pub fn own_place(&self, side: usize, place: usize) -> Option<usize> {
        place.checked_sub(self.start(side)).filter(|&own| own < self.sides[side].width)
    }

    /// The unique key of `side`, if each of its rows has one partner at most.
    pub fn unique_key(&self, program: &Program, side: usize) -> Option<Vec<usize>> {
        let (own, other) = (&self.sides[side], &self.sides[1 - side]);
        let key =
            program.unique_key(own.input).filter(|_| program.is_unique(other.input, &other.key))?;
        Some(key.into_iter().map(|place| self.start(side) + place).collect())
    }

    pub fn comparison(&self, [left, right]: [usize; 2], operator: Operator) -> Comparison {
        Comparison { left: column(left), operator, right: column(self.start(RIGHT) + right) }
    }

    fn keys(&self) -> impl Iterator<Item = Comparison> {
        let keys = self.sides[LEFT].key.iter().zip(&self.sides[RIGHT].key).zip(&self.equalities);
        keys.map(|((&left, &right), &equality)| self.comparison([left, right], equality))
    }

    pub fn plan(&self, plans: &Plans, kind: JoinType) -> Result<LogicalPlan> {
        let keys = self.keys().map(Expr::from);
        let terms: Vec<Expr> =
            keys.chain(self.residual.iter().map(|rest| rest.expr.clone())).collect();
        let left = plans.of(self.sides[LEFT].input)?;
        let right = by_place(plans.of(self.sides[RIGHT].input)?, self.start(RIGHT))?;
        plan::join(left, right, kind, plan::connect(terms, Operator::And))
    }
}

/// A pair goes if either row goes, so two deletions make a deletion.
fn product((a, b): (i64, i64)) -> Result<i64> {
    let count = a.abs().checked_mul(b.abs()).ok_or_else(too_many_copies)?;
    Ok(if a < 0 || b < 0 { -count } else { count })
}
