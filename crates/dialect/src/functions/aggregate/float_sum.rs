//! SUM of floats. The aggregate gives a [`FloatSum`] as bytes, which a refresh can carry on from,
//! and a kernel rounds that.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray, BooleanArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use freshet_base::Result;
use freshet_execute::carry;
use freshet_types::{FloatSum, SqlType};

use super::sum::passes;
use super::{Aggregation, Basic};
use crate::kernel;
use crate::typed::Typed;

/// A sum and the few digits that it usually has.
const BYTES_PER_SUM: usize = size_of::<FloatSum>() + 64;

pub static FUNCTION: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    Arc::new(AggregateUDF::new_from_impl(Function(Signature::any(1, Volatility::Immutable))))
});

impl Aggregation<'_> {
    pub(super) fn float_sum(&mut self, value: Typed) -> Result<Typed> {
        if self.distinct {
            return self.gather(vec![value], "sum", SqlType::Float, |columns| {
                let mut sum = FloatSum::default();
                floats(&columns[0]).for_each(|(_, value)| sum.add(value, 1));
                Ok(ScalarValue::Float64(sum.value()))
            });
        }
        let (function, returns) = (FUNCTION.clone(), SqlType::BINARY);
        let sum = (self.place)(Basic { function, argument: value.expr, distinct: false, returns })?;
        Ok(kernel::call("rounded_sum", [sum], SqlType::Float, |args| {
            let sums = decode(&args[0]).map(|sum| Ok(sum?.value()));
            Ok(Arc::new(sums.collect::<Result<Float64Array>>()?))
        }))
    }
}

fn floats(values: &ArrayRef) -> impl Iterator<Item = (usize, f64)> {
    let values = values.as_primitive::<Float64Type>().iter().enumerate();
    values.filter_map(|(row, value)| Some((row, value?)))
}

fn decode(sums: &ArrayRef) -> impl Iterator<Item = Result<FloatSum>> {
    let sums = sums.as_binary::<i32>().iter();
    sums.map(|sum| sum.map_or_else(|| Ok(FloatSum::default()), FloatSum::from_bytes))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Signature);

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        "float_sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> FusionResult<DataType> {
        Ok(DataType::Binary)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> FusionResult<Box<dyn Accumulator>> {
        Ok(Box::<OneSum>::default())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> FusionResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::<Sums>::default())
    }
}

#[derive(Debug, Default)]
struct OneSum(FloatSum);

impl Accumulator for OneSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        floats(&values[0]).for_each(|(_, value)| self.0.add(value, 1));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        floats(&values[0]).for_each(|(_, value)| self.0.add(value, -1));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        decode(&states[0]).try_for_each(|sum| sum.map(|sum| self.0.merge(&sum))).map_err(carry)
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        Ok(ScalarValue::Binary(Some(self.0.to_bytes())))
    }

    fn size(&self) -> usize {
        BYTES_PER_SUM
    }
}

#[derive(Default)]
struct Sums(Vec<FloatSum>);

impl GroupsAccumulator for Sums {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> FusionResult<()> {
        self.0.resize(total_groups, FloatSum::default());
        let wanted = floats(&values[0]).filter(|&(row, _)| passes(filter, row));
        wanted.for_each(|(row, value)| self.0[groups[row]].add(value, 1));
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        total_groups: usize,
    ) -> FusionResult<()> {
        self.0.resize(total_groups, FloatSum::default());
        for (sum, &group) in decode(&states[0]).zip(groups) {
            self.0[group].merge(&sum.map_err(carry)?);
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> FusionResult<Vec<ArrayRef>> {
        let (rows, mut alone) = (values[0].len(), Self::default());
        alone.update_batch(values, &Vec::from_iter(0..rows), filter, rows)?;
        alone.state(EmitTo::All)
    }

    fn state(&mut self, emit: EmitTo) -> FusionResult<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> FusionResult<ArrayRef> {
        let sums = emit.take_needed(&mut self.0);
        Ok(Arc::new(BinaryArray::from_iter_values(sums.iter().map(FloatSum::to_bytes))))
    }

    fn size(&self) -> usize {
        self.0.capacity() * BYTES_PER_SUM
    }
}
