//! SUM of exact numbers. It adds in 256 bits, which cannot wrap around, and only the final sum
//! has to fit 38 digits. So the order of the rows never decides whether it fails.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, Decimal128Array, Decimal256Array,
    Int64Array, ListArray,
};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Field, FieldRef, Int64Type, i256,
};
use datafusion::common::ScalarValue;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use freshet_execute::carry;
use freshet_types::SqlType;
use freshet_types::decimal::{MAX_PRECISION, narrow, out_of_range};

pub fn exact() -> Arc<AggregateUDF> {
    static SUM: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
        Arc::new(AggregateUDF::new_from_impl(ExactSum(Signature::any(1, Volatility::Immutable))))
    });
    SUM.clone()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ExactSum(Signature);

impl AggregateUDFImpl for ExactSum {
    fn name(&self) -> &str {
        "exact_sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> FusionResult<DataType> {
        Ok(result_type(&arguments[0]).to_arrow())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> FusionResult<Vec<FieldRef>> {
        let field = |part, data_type| {
            Arc::new(Field::new(format!("{}[{part}]", args.name), data_type, true))
        };
        Ok(if args.is_distinct {
            vec![field("values", DataType::new_list(Decimal128Type::DATA_TYPE, true))]
        } else {
            vec![field("sum", Decimal256Type::DATA_TYPE), field("count", DataType::Int64)]
        })
    }

    fn accumulator(&self, args: AccumulatorArgs) -> FusionResult<Box<dyn Accumulator>> {
        let sums = Sums::new(args.return_type());
        Ok(if args.is_distinct {
            Box::new(DistinctSum { sums, seen: HashSet::new() })
        } else {
            Box::new(sums)
        })
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> FusionResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Sums::new(args.return_type())))
    }
}

fn result_type(input: &DataType) -> SqlType {
    let scale = if let DataType::Decimal128(_, scale) = input { *scale as u8 } else { 0 };
    SqlType::number(MAX_PRECISION, scale)
}

/// Calls `visit` with the place and the unscaled value of each row that is not NULL.
fn for_each_value(values: &ArrayRef, mut visit: impl FnMut(usize, i128)) {
    if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
        let present = integers.iter().enumerate().filter_map(|(row, value)| Some((row, value?)));
        present.for_each(|(row, value)| visit(row, value.into()));
    } else {
        let decimals = values.as_primitive::<Decimal128Type>().iter().enumerate();
        decimals
            .filter_map(|(row, value)| Some((row, value?)))
            .for_each(|(row, value)| visit(row, value));
    }
}

/// A sum and the number of its terms for each group. As an `Accumulator` it has one group.
#[derive(Debug)]
struct Sums {
    returns: SqlType,
    groups: Vec<(i256, i64)>,
}

impl Sums {
    fn new(returns: &DataType) -> Self {
        Self { returns: result_type(returns), groups: Vec::new() }
    }

    fn add(&mut self, group: usize, sum: i256, count: i64) {
        let total = &mut self.groups[group];
        *total = (total.0.wrapping_add(sum), total.1 + count);
    }

    fn only_group(&mut self) -> &mut Self {
        self.groups.resize(1, Default::default());
        self
    }

    fn results(&self, groups: &[(i256, i64)]) -> FusionResult<ArrayRef> {
        let overflow = || carry(out_of_range(self.returns));
        let result = |&(sum, count): &(i256, i64)| {
            (count > 0).then(|| narrow(sum, MAX_PRECISION).ok_or_else(overflow))
        };
        let results: Decimal128Array =
            groups.iter().map(result).map(Option::transpose).collect::<FusionResult<_>>()?;
        Ok(Arc::new(results.with_data_type(self.returns.to_arrow())))
    }
}

fn states(groups: &[(i256, i64)]) -> Vec<ArrayRef> {
    vec![
        Arc::new(Decimal256Array::from_iter_values(groups.iter().map(|group| group.0))),
        Arc::new(Int64Array::from_iter_values(groups.iter().map(|group| group.1))),
    ]
}

pub fn passes(filter: Option<&BooleanArray>, row: usize) -> bool {
    filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
}

impl GroupsAccumulator for Sums {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> FusionResult<()> {
        self.groups.resize(total_groups, Default::default());
        for_each_value(&values[0], |row, value| {
            if passes(filter, row) {
                self.add(groups[row], i256::from_i128(value), 1);
            }
        });
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        total_groups: usize,
    ) -> FusionResult<()> {
        self.groups.resize(total_groups, Default::default());
        let sums = states[0].as_primitive::<Decimal256Type>().values();
        let counts = states[1].as_primitive::<Int64Type>().values();
        groups.iter().enumerate().for_each(|(row, &group)| self.add(group, sums[row], counts[row]));
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> FusionResult<Vec<ArrayRef>> {
        let (rows, mut alone) =
            (values[0].len(), Self { returns: self.returns, groups: Vec::new() });
        GroupsAccumulator::update_batch(
            &mut alone,
            values,
            &Vec::from_iter(0..rows),
            filter,
            rows,
        )?;
        Ok(states(&alone.groups))
    }

    fn state(&mut self, emit: EmitTo) -> FusionResult<Vec<ArrayRef>> {
        Ok(states(&emit.take_needed(&mut self.groups)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> FusionResult<ArrayRef> {
        let groups = emit.take_needed(&mut self.groups);
        self.results(&groups)
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<(i256, i64)>()
    }
}

impl Accumulator for Sums {
    fn update_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        let sums = self.only_group();
        for_each_value(&values[0], |_, value| sums.add(0, i256::from_i128(value), 1));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        let sums = self.only_group();
        for_each_value(&values[0], |_, value| sums.add(0, i256::from_i128(-value), -1));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        GroupsAccumulator::merge_batch(self, states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        let states = states(&self.only_group().groups);
        states.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        self.only_group();
        ScalarValue::try_from_array(&self.results(&self.groups)?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

#[derive(Debug)]
struct DistinctSum {
    sums: Sums,
    seen: HashSet<i128>,
}

impl Accumulator for DistinctSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        let sums = self.sums.only_group();
        for_each_value(&values[0], |_, value| {
            if self.seen.insert(value) {
                sums.add(0, i256::from_i128(value), 1);
            }
        });
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        states[0]
            .as_list::<i32>()
            .iter()
            .flatten()
            .try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        let values = Some(self.seen.iter().copied().map(Some));
        Ok(vec![ScalarValue::List(Arc::new(
            ListArray::from_iter_primitive::<Decimal128Type, _, _>([values]),
        ))])
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        Accumulator::evaluate(&mut self.sums)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.seen.capacity() * size_of::<i128>()
    }
}
