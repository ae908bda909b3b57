//! SUM. Both kinds are exact until they are read, so the order of the rows decides nothing, and a
//! refresh can take a term away again.
//!
//! Exact numbers are added with a count of how often they wrap around, so only the final sum has to
//! fit 38 digits. For floats the aggregate gives a [`FloatSum`] as bytes, and a kernel rounds that.

use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BooleanArray, Decimal128Array,
    Float64Array, Int64Array, ListArray,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use freshet_base::Result;
use freshet_execute::carry;
use freshet_execute::function::{Aggregator, FunctionId, Maintenance};
use freshet_types::decimal::{MAX_PRECISION, fits, out_of_range};
use freshet_types::{FloatSum, SqlType, for_each_valid};

use super::{Aggregation, BasicCall};
use crate::kernel::{Arguments, Kernel};
use crate::typed::Typed;

pub const NAME: &str = "sum";
pub const VERSION: u32 = 1;

impl Aggregation<'_> {
    /// Sums `value`. A caller that may sum DISTINCT floats needs [`of_distinct_floats`] to reduce.
    pub fn sum(&mut self, value: Typed) -> Result<Typed> {
        match value.sql_type.digits() {
            Some((_, scale)) => self.place_sum(value, SqlType::number(MAX_PRECISION, scale)),
            None if self.distinct => self.gather(vec![value], (), SqlType::Float),
            None => ROUNDED.call((), [self.place_sum(value, SqlType::BINARY)?], SqlType::Float),
        }
    }

    /// For floats, `returns` is BINARY, and the result is a [`FloatSum`].
    pub(super) fn place_sum(&mut self, value: Typed, returns: SqlType) -> Result<Typed> {
        let function = super::load(FunctionId::new(NAME, VERSION, (), [value.sql_type], returns)?)?;
        (self.place)(BasicCall { function, argument: value.expr, distinct: self.distinct, returns })
    }
}

pub fn of_distinct_floats((): &(), columns: &Arguments) -> Result<ScalarValue> {
    let mut sum = FloatSum::default();
    FloatSum::for_each_term(&columns[0], |_, term| sum.add(term, 1));
    Ok(ScalarValue::Float64(sum.value()))
}

pub static ROUNDED: Kernel = Kernel::new("rounded_sum", 1, |(), args| {
    let sums = decode(&args[0]).map(|sum| Ok(sum?.value()));
    Ok(Arc::new(sums.collect::<Result<Float64Array>>()?))
});

/// The SUM aggregate, with the type of its result.
pub struct Sum(pub SqlType);

impl Aggregator for Sum {
    fn maintenance(&self) -> Maintenance {
        if self.0 == SqlType::BINARY { Maintenance::FloatSum } else { Maintenance::ExactSum }
    }

    fn state(&self, distinct: bool) -> Vec<DataType> {
        match self.0 {
            SqlType::BINARY => vec![DataType::Binary],
            _ if distinct => vec![DataType::new_list(Decimal128Type::DATA_TYPE, true)],
            _ => vec![Decimal128Type::DATA_TYPE, DataType::Int64, DataType::Int64],
        }
    }

    fn accumulator(self: Arc<Self>, distinct: bool) -> Box<dyn Accumulator> {
        match self.0 {
            SqlType::BINARY => Box::new(Sums::<FloatSum>::new(self.0)),
            _ if distinct => {
                Box::new(DistinctSum { sums: Sums::new(self.0), seen: HashSet::new() })
            }
            _ => Box::new(Sums::<Exact>::new(self.0)),
        }
    }

    fn groups_accumulator(self: Arc<Self>) -> Option<Box<dyn GroupsAccumulator>> {
        Some(match self.0 {
            SqlType::BINARY => Box::new(Sums::<FloatSum>::new(self.0)),
            _ => Box::new(Sums::<Exact>::new(self.0)),
        })
    }
}

/// The sum of one group so far.
trait Total: Clone + Debug + Default + Send + Sync + 'static {
    type Term;
    /// The usual size of one total in memory.
    const BYTES: usize;

    /// Calls `visit` with the place and the value of each row that is not NULL.
    fn for_each_term(values: &ArrayRef, visit: impl FnMut(usize, Self::Term));

    /// Adds `term` if `sign` is 1, and subtracts it if `sign` is -1.
    fn add(&mut self, term: Self::Term, sign: i64);

    /// Adds each of `values` to the one of `totals` that `group` gives for its place.
    fn add_all(totals: &mut [Self], values: &ArrayRef, group: impl Fn(usize) -> usize) {
        if let [only] = totals {
            // A local total can stay in registers.
            let mut total = std::mem::take(only);
            Self::for_each_term(values, |_, term| total.add(term, 1));
            *only = total;
        } else {
            Self::for_each_term(values, |row, term| totals[group(row)].add(term, 1));
        }
    }

    fn states(totals: &[Self]) -> Vec<ArrayRef>;

    /// Adds each row of `states` to the total of its group, which `groups` gives.
    fn merge_states(totals: &mut [Self], states: &[ArrayRef], groups: &[usize]) -> Result<()>;

    fn results(totals: &[Self], returns: SqlType) -> Result<ArrayRef>;
}

#[derive(Clone, Debug, Default)]
struct Exact {
    sum: i128,
    /// The true sum is greater by this many times 2¹²⁸.
    wraps: i64,
    terms: i64,
}

impl Exact {
    #[inline]
    fn include(&mut self, amount: i128) {
        let (sum, has_wrapped) = self.sum.overflowing_add(amount);
        self.sum = sum;
        if has_wrapped {
            self.wraps += amount.signum() as i64;
        }
    }
}

impl Total for Exact {
    type Term = i128;
    const BYTES: usize = size_of::<Self>();

    fn for_each_term(values: &ArrayRef, mut visit: impl FnMut(usize, i128)) {
        match values.as_primitive_opt::<Int64Type>() {
            Some(narrow) => for_each_valid(narrow, |row, term| visit(row, term.into())),
            None => for_each_valid(values.as_primitive::<Decimal128Type>(), visit),
        }
    }

    #[inline]
    fn add(&mut self, term: i128, sign: i64) {
        self.include(if sign < 0 { -term } else { term });
        self.terms += sign;
    }

    fn states(totals: &[Self]) -> Vec<ArrayRef> {
        vec![
            Arc::new(Decimal128Array::from_iter_values(totals.iter().map(|total| total.sum))),
            Arc::new(Int64Array::from_iter_values(totals.iter().map(|total| total.wraps))),
            Arc::new(Int64Array::from_iter_values(totals.iter().map(|total| total.terms))),
        ]
    }

    fn merge_states(totals: &mut [Self], states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let sums = states[0].as_primitive::<Decimal128Type>().values();
        let [wraps, terms] = [1, 2].map(|place| states[place].as_primitive::<Int64Type>().values());
        for (row, &group) in groups.iter().enumerate() {
            totals[group].include(sums[row]);
            totals[group].wraps += wraps[row];
            totals[group].terms += terms[row];
        }
        Ok(())
    }

    fn results(totals: &[Self], returns: SqlType) -> Result<ArrayRef> {
        if !totals.iter().all(|total| total.wraps == 0 && fits(total.sum, MAX_PRECISION)) {
            return Err(out_of_range(returns));
        }
        let sums = totals.iter().map(|total| total.sum).collect();
        let has_terms = BooleanBuffer::collect_bool(totals.len(), |group| totals[group].terms > 0);
        let nulls = Some(NullBuffer::new(has_terms)).filter(|nulls| nulls.null_count() > 0);
        Ok(Arc::new(Decimal128Array::new(sums, nulls).with_data_type(returns.to_arrow())))
    }
}

impl Total for FloatSum {
    type Term = f64;
    const BYTES: usize = size_of::<Self>() + 64;

    fn for_each_term(values: &ArrayRef, visit: impl FnMut(usize, f64)) {
        for_each_valid(values.as_primitive::<Float64Type>(), visit)
    }

    fn add_all(totals: &mut [Self], values: &ArrayRef, group: impl Fn(usize) -> usize) {
        FloatSum::add_all(totals, values.as_primitive(), group)
    }

    #[inline]
    fn add(&mut self, term: f64, sign: i64) {
        FloatSum::add(self, term, sign)
    }

    fn states(totals: &[Self]) -> Vec<ArrayRef> {
        vec![Arc::new(BinaryArray::from_iter_values(totals.iter().map(Self::to_bytes)))]
    }

    fn merge_states(totals: &mut [Self], states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let mut sums = decode(&states[0]).zip(groups);
        sums.try_for_each(|(sum, &group)| sum.map(|sum| totals[group].merge(&sum)))
    }

    fn results(totals: &[Self], _: SqlType) -> Result<ArrayRef> {
        Ok(Self::states(totals).remove(0))
    }
}

pub fn decode(sums: &ArrayRef) -> impl Iterator<Item = Result<FloatSum>> {
    let sums = sums.as_binary::<i32>().iter();
    sums.map(|sum| sum.map_or_else(|| Ok(FloatSum::default()), FloatSum::from_bytes))
}

/// A total for each group. As an `Accumulator` it has one group.
#[derive(Debug)]
struct Sums<T> {
    returns: SqlType,
    totals: Vec<T>,
}

impl<T: Total> Sums<T> {
    fn new(returns: SqlType) -> Self {
        Self { returns, totals: Vec::new() }
    }

    fn only_group(&mut self) -> &mut [T] {
        self.totals.resize_with(1, T::default);
        &mut self.totals
    }
}

impl<T: Total> GroupsAccumulator for Sums<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> FusionResult<()> {
        self.totals.resize_with(total_groups, T::default);
        let (totals, terms) = (&mut self.totals[..], &values[0]);
        let rejected =
            |filter: &BooleanArray| filter.iter().map(|kept| Some(kept != Some(true))).collect();
        let kept = filter.map(|filter| nullif(terms, &rejected(filter))).transpose()?;
        T::add_all(totals, kept.as_ref().unwrap_or(terms), |row| groups[row]);
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        total_groups: usize,
    ) -> FusionResult<()> {
        self.totals.resize_with(total_groups, T::default);
        T::merge_states(&mut self.totals, states, groups).map_err(carry)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> FusionResult<Vec<ArrayRef>> {
        let (groups, mut alone) = (Vec::from_iter(0..values[0].len()), Self::new(self.returns));
        GroupsAccumulator::update_batch(&mut alone, values, &groups, filter, groups.len())?;
        Ok(T::states(&alone.totals))
    }

    fn state(&mut self, emit: EmitTo) -> FusionResult<Vec<ArrayRef>> {
        Ok(T::states(&emit.take_needed(&mut self.totals)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> FusionResult<ArrayRef> {
        T::results(&emit.take_needed(&mut self.totals), self.returns).map_err(carry)
    }

    fn size(&self) -> usize {
        self.totals.capacity() * T::BYTES
    }
}

impl<T: Total> Accumulator for Sums<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        T::add_all(self.only_group(), &values[0], |_| 0);
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        let total = &mut self.only_group()[0];
        T::for_each_term(&values[0], |_, term| total.add(term, -1));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        T::merge_states(self.only_group(), states, &vec![0; states[0].len()]).map_err(carry)
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        let states = T::states(self.only_group());
        states.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        let returns = self.returns;
        ScalarValue::try_from_array(&T::results(self.only_group(), returns).map_err(carry)?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + T::BYTES
    }
}

#[derive(Debug)]
struct DistinctSum {
    sums: Sums<Exact>,
    seen: HashSet<i128>,
}

impl Accumulator for DistinctSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        let total = &mut self.sums.only_group()[0];
        Exact::for_each_term(&values[0], |_, value| {
            if self.seen.insert(value) {
                total.add(value, 1);
            }
        });
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        let mut lists = states[0].as_list::<i32>().iter().flatten();
        lists.try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        let values = Some(self.seen.iter().copied().map(Some));
        let list = ListArray::from_iter_primitive::<Decimal128Type, _, _>([values]);
        Ok(vec![ScalarValue::List(Arc::new(list))])
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        Accumulator::evaluate(&mut self.sums)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.seen.capacity() * size_of::<i128>()
    }
}
