//! The aggregate behind MEDIAN and the continuous percentiles. It keeps the numbers of each group, and
//! selects the two around the wanted place without sorting the others.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BooleanArray, ListArray,
    PrimitiveArray,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, Float64Type, i256};
use datafusion::common::ScalarValue;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use freshet_base::Result;
use freshet_execute::function::{Aggregator, Behaviour, FunctionId, Maintenance};
use freshet_execute::{carry, checkpoint};
use freshet_types::decimal::divide_rounded_wide;
use freshet_types::{SqlType, canonical_float, for_each_valid};
use serde::{Deserialize, Serialize};

use super::{Aggregation, BasicCall};
use crate::functions::sketch::digest;
use crate::typed::Typed;

pub const NAME: &str = "interpolate";
const VERSION: u32 = 1;
/// A fraction is held as a multiple of `1 / WHOLE`, so that 0.3 of ten rows is exactly three.
pub const WHOLE: i128 = 10_i128.pow(15);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Place {
    pub fraction: i128,
    pub descending: bool,
    pub distinct: bool,
}

impl Aggregation<'_> {
    /// The number at `place` among those of `value`, which has the type of the result.
    pub(super) fn interpolate(&mut self, value: Typed, place: Place) -> Result<Typed> {
        let returns = value.sql_type;
        let function = super::load(FunctionId::new(NAME, VERSION, place, [returns], returns)?)?;
        (self.place)(BasicCall { function, argument: value.expr, distinct: false, returns })
    }
}

pub fn load(identity: &FunctionId) -> Result<(u32, Behaviour, Arc<dyn Aggregator>)> {
    let (place, returns) = (Place::deserialize(&identity.parameters)?, identity.returns());
    Ok((VERSION, Behaviour::Plain, Arc::new(Interpolation { place, returns })))
}

#[derive(Clone, Copy, Debug)]
struct Interpolation {
    place: Place,
    returns: SqlType,
}

impl Aggregator for Interpolation {
    fn maintenance(&self) -> Maintenance {
        Maintenance::Recomputed
    }

    fn state(&self, _: bool) -> Vec<DataType> {
        vec![DataType::new_list(self.returns.to_arrow(), true)]
    }

    fn accumulator(self: Arc<Self>, _: bool) -> Box<dyn Accumulator> {
        match self.returns {
            SqlType::Float => Box::new(Numbers::<Float64Type>::new(*self)),
            _ => Box::new(Numbers::<Decimal128Type>::new(*self)),
        }
    }

    fn groups_accumulator(self: Arc<Self>) -> Option<Box<dyn GroupsAccumulator>> {
        Some(match self.returns {
            SqlType::Float => Box::new(Numbers::<Float64Type>::new(*self)),
            _ => Box::new(Numbers::<Decimal128Type>::new(*self)),
        })
    }
}

trait Number: ArrowPrimitiveType + Debug + Send + Sync {
    /// The number that is `fraction` of the way from `first` to `second`.
    fn between(first: Self::Native, second: Self::Native, fraction: i128) -> Self::Native;
}

impl Number for Float64Type {
    fn between(first: f64, second: f64, fraction: i128) -> f64 {
        canonical_float(digest::between(first, second, fraction as f64 / WHOLE as f64))
    }
}

impl Number for Decimal128Type {
    fn between(first: i128, second: i128, fraction: i128) -> i128 {
        let wide = i256::from_i128;
        let weighted = wide(first) * wide(WHOLE - fraction) + wide(second) * wide(fraction);
        divide_rounded_wide(weighted, wide(WHOLE)).as_i128()
    }
}

/// The numbers of each group, as they came. As an `Accumulator` it has one group.
#[derive(Debug)]
struct Numbers<T: Number> {
    function: Interpolation,
    groups: Vec<VecDeque<T::Native>>,
    count: usize,
}

impl<T: Number> Numbers<T> {
    fn new(function: Interpolation) -> Self {
        Self { function, groups: Vec::new(), count: 0 }
    }

    fn add(&mut self, values: &ArrayRef, groups: usize, group: impl Fn(usize) -> Option<usize>) {
        self.groups.resize_with(groups, VecDeque::new);
        self.count += values.len() - values.null_count();
        for_each_valid(values.as_primitive::<T>(), |row, value| {
            group(row).into_iter().for_each(|group| self.groups[group].push_back(value));
        });
    }

    fn merge(&mut self, lists: &ArrayRef, groups: usize, group: impl Fn(usize) -> usize) {
        for (row, values) in lists.as_list::<i32>().iter().enumerate() {
            values.iter().for_each(|values| self.add(values, groups, |_| Some(group(row))));
        }
    }

    fn take(&mut self, emit: EmitTo) -> Vec<VecDeque<T::Native>> {
        let taken = emit.take_needed(&mut self.groups);
        self.count -= taken.iter().map(VecDeque::len).sum::<usize>();
        taken
    }

    fn only_group(&self) -> Vec<VecDeque<T::Native>> {
        vec![self.groups.first().cloned().unwrap_or_default()]
    }

    fn lists(&self, groups: &[VecDeque<T::Native>]) -> FusionResult<ArrayRef> {
        let data_type = self.function.returns.to_arrow();
        let values = PrimitiveArray::<T>::from_iter_values(groups.iter().flatten().copied());
        let values = Arc::new(values.with_data_type(data_type.clone()));
        let ends = OffsetBuffer::from_lengths(groups.iter().map(VecDeque::len));
        Ok(Arc::new(ListArray::try_new(
            Field::new_list_field(data_type, true).into(),
            ends,
            values,
            None,
        )?))
    }

    fn results(&self, groups: Vec<VecDeque<T::Native>>) -> FusionResult<ArrayRef> {
        let result = |numbers: VecDeque<_>| checkpoint().map(|()| self.result(numbers.into()));
        let results = groups.into_iter().map(result).collect::<Result<PrimitiveArray<T>>>();
        Ok(Arc::new(results.map_err(carry)?.with_data_type(self.function.returns.to_arrow())))
    }

    fn result(&self, mut numbers: Vec<T::Native>) -> Option<T::Native> {
        let Place { fraction, descending, distinct } = self.function.place;
        let ascending = |a: &T::Native, b: &T::Native| a.compare(*b);
        if distinct {
            numbers.sort_unstable_by(ascending);
            numbers.dedup_by(|a, b| a.is_eq(*b));
        }
        let last = numbers.len().checked_sub(1)?;
        let (steps, beyond) = (fraction * last as i128 / WHOLE, fraction * last as i128 % WHOLE);
        let place = if descending { last - steps as usize } else { steps as usize };
        let (lesser, &mut first, greater) = numbers.select_nth_unstable_by(place, ascending);
        let second = match descending {
            _ if beyond == 0 => first,
            true => lesser.iter().copied().max_by(ascending)?,
            false => greater.iter().copied().min_by(ascending)?,
        };
        Some(T::between(first, second, beyond))
    }
}

impl<T: Number> GroupsAccumulator for Numbers<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> FusionResult<()> {
        let is_kept = |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
        self.add(&values[0], total_groups, |row| is_kept(row).then(|| groups[row]));
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        total_groups: usize,
    ) -> FusionResult<()> {
        self.merge(&states[0], total_groups, |row| groups[row]);
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> FusionResult<Vec<ArrayRef>> {
        let (groups, mut alone) = (Vec::from_iter(0..values[0].len()), Self::new(self.function));
        GroupsAccumulator::update_batch(&mut alone, values, &groups, filter, groups.len())?;
        Ok(vec![self.lists(&alone.groups)?])
    }

    fn state(&mut self, emit: EmitTo) -> FusionResult<Vec<ArrayRef>> {
        let groups = self.take(emit);
        Ok(vec![self.lists(&groups)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> FusionResult<ArrayRef> {
        let groups = self.take(emit);
        self.results(groups)
    }

    /// A list has room for up to twice its numbers.
    fn size(&self) -> usize {
        size_of_val(&self.groups[..]) + 2 * self.count * size_of::<T::Native>()
    }
}

impl<T: Number> Accumulator for Numbers<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        self.add(&values[0], 1, |_| Some(0));
        Ok(())
    }

    /// Rows leave a frame in the order in which they entered it.
    fn retract_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        let leaving = values[0].len() - values[0].null_count();
        self.groups.iter_mut().for_each(|numbers| drop(numbers.drain(..leaving)));
        self.count -= leaving;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        self.merge(&states[0], 1, |_| 0);
        Ok(())
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.lists(&self.only_group())?, 0)?])
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        ScalarValue::try_from_array(&self.results(self.only_group())?, 0)
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
