//! The aggregate behind MEDIAN and the percentiles of numbers. It keeps the numbers of each group, and
//! selects the two around the wanted place without sorting the others. Its result is a [`Pivot`], from
//! which a kernel takes the percentile.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BinaryArray, BooleanArray,
    Decimal128Array, Float64Array, ListArray, PrimitiveArray,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, Float64Type, i256};
use datafusion::common::ScalarValue;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use freshet_base::Result;
use freshet_execute::function::{Aggregator, Behaviour, FunctionId, Maintenance};
use freshet_execute::{carry, checkpoint};
use freshet_types::decimal::{divide_rounded_wide, narrow, out_of_range, pow10};
use freshet_types::percentile::{Percentile, Pivot, WHOLE};
use freshet_types::rank::float_order;
use freshet_types::{SqlType, canonical_float, for_each_valid};
use serde::{Deserialize, Serialize};

use super::{Aggregation, BasicCall};
use crate::functions::sketch::digest;
use crate::kernel::Kernel;
use crate::typed::Typed;

pub const NAME: &str = "pivot";
const VERSION: u32 = 1;

impl Aggregation<'_> {
    /// The `percentile` of the numbers of `value`. `returns` has no less scale than they do.
    pub(super) fn percentile(
        &mut self,
        value: Typed,
        percentile: Percentile,
        returns: SqlType,
    ) -> Result<Typed> {
        let numbers = value
            .sql_type
            .digits()
            .map_or(SqlType::Float, |(whole, scale)| SqlType::number(whole, scale));
        let selection = Selection { percentile, distinct: self.distinct, numbers };
        let function =
            super::load(FunctionId::new(NAME, VERSION, selection, [], SqlType::BINARY)?)?;
        let argument = value.cast(numbers)?.expr;
        let pivot = (self.place)(BasicCall {
            function,
            argument,
            distinct: false,
            returns: SqlType::BINARY,
        })?;
        BETWEEN.call((percentile, numbers), [pivot], returns)
    }
}

pub static BETWEEN: Kernel<(Percentile, SqlType)> =
    Kernel::new("between", 1, |(percentile, numbers), args| {
        let pivots =
            args[0].as_binary::<i32>().iter().map(|bytes| bytes.map(Pivot::from_bytes).transpose());
        let pivots = pivots.collect::<Result<Vec<_>>>()?.into_iter();
        let ends =
            pivots.map(|pivot| pivot.map(|pivot| (pivot.values, percentile.places(pivot.count).1)));
        let Some(((_, from), (whole, scale))) = numbers.digits().zip(args.returns().digits())
        else {
            let between = |(ends, beyond): ([i128; 2], i128)| {
                let [first, second] =
                    ends.map(|end| f64::from_bits(float_order(end as i64) as u64));
                canonical_float(digest::between(first, second, beyond as f64 / WHOLE as f64))
            };
            return Ok(Arc::new(Float64Array::from_iter(ends.map(|ends| ends.map(between)))));
        };
        let wide = i256::from_i128;
        let between = |([first, second], beyond): ([i128; 2], i128)| {
            let weighted = (wide(first) * wide(WHOLE - beyond) + wide(second) * wide(beyond))
                * wide(pow10(scale - from));
            narrow(divide_rounded_wide(weighted, wide(WHOLE)), whole + scale)
                .ok_or_else(|| out_of_range(args.returns()))
        };
        let results =
            ends.map(|ends| ends.map(between).transpose()).collect::<Result<Decimal128Array>>()?;
        Ok(Arc::new(results.with_data_type(args.returns().to_arrow())))
    });

pub fn load(identity: &FunctionId) -> Result<(u32, Behaviour, Arc<dyn Aggregator>)> {
    Ok((VERSION, Behaviour::Plain, Arc::new(Selection::deserialize(&identity.parameters)?)))
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Selection {
    percentile: Percentile,
    distinct: bool,
    numbers: SqlType,
}

impl Aggregator for Selection {
    fn maintenance(&self) -> Maintenance {
        if self.distinct {
            Maintenance::Recomputed
        } else {
            Maintenance::Percentile(self.percentile)
        }
    }

    fn state(&self, _: bool) -> Vec<DataType> {
        vec![DataType::new_list(self.numbers.to_arrow(), true)]
    }

    fn accumulator(self: Arc<Self>, _: bool) -> Box<dyn Accumulator> {
        match self.numbers {
            SqlType::Float => Box::new(Numbers::<Float64Type>::new(*self)),
            _ => Box::new(Numbers::<Decimal128Type>::new(*self)),
        }
    }

    fn groups_accumulator(self: Arc<Self>) -> Option<Box<dyn GroupsAccumulator>> {
        Some(match self.numbers {
            SqlType::Float => Box::new(Numbers::<Float64Type>::new(*self)),
            _ => Box::new(Numbers::<Decimal128Type>::new(*self)),
        })
    }
}

trait Number: ArrowPrimitiveType + Debug + Send + Sync {
    /// The number as a [`Pivot`] holds it.
    fn in_pivot(number: Self::Native) -> i128;
}

impl Number for Float64Type {
    fn in_pivot(number: f64) -> i128 {
        float_order(number.to_bits() as i64).into()
    }
}

impl Number for Decimal128Type {
    fn in_pivot(number: i128) -> i128 {
        number
    }
}

/// The numbers of each group, as they came. As an `Accumulator` it has one group.
#[derive(Debug)]
struct Numbers<T: Number> {
    function: Selection,
    groups: Vec<VecDeque<T::Native>>,
    count: usize,
}

impl<T: Number> Numbers<T> {
    fn new(function: Selection) -> Self {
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
        let data_type = self.function.numbers.to_arrow();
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
        let result = |numbers: VecDeque<_>| {
            checkpoint().map(|()| self.pivot(numbers.into()).and_then(Pivot::to_bytes))
        };
        Ok(Arc::new(
            groups.into_iter().map(result).collect::<Result<BinaryArray>>().map_err(carry)?,
        ))
    }

    fn pivot(&self, mut numbers: Vec<T::Native>) -> Option<Pivot> {
        let Selection { percentile, distinct, .. } = self.function;
        let ascending = |a: &T::Native, b: &T::Native| a.compare(*b);
        if distinct {
            numbers.sort_unstable_by(ascending);
            numbers.dedup_by(|a, b| a.is_eq(*b));
        }
        let count = Some(numbers.len() as i64).filter(|&count| count > 0)?;
        let ([place, next], _) = percentile.places(count);
        let (lesser, &mut first, greater) =
            numbers.select_nth_unstable_by(place as usize, ascending);
        let second = match next.cmp(&place) {
            Ordering::Equal => first,
            Ordering::Less => lesser.iter().copied().max_by(ascending)?,
            Ordering::Greater => greater.iter().copied().min_by(ascending)?,
        };
        let [before, after] = [lesser, greater]
            .map(|side| side.iter().filter(|other| other.is_eq(first)).count() as i64);
        Some(Pivot {
            count,
            below: place - before,
            ties: before + 1 + after,
            values: [first, second].map(T::in_pivot),
        })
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
