//! GROUP BY in memory. Each partition numbers its own keys, and has its own accumulators.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use freshet_base::Result;
use freshet_types::batch_of;
use futures::{StreamExt, TryStreamExt, stream};

use super::keys::GroupKeys;
use super::{Batches, Operator, RowBytes, Task, expanded, joined, steps};
use crate::classify;

/// Its output is the keys and then the results of the calls, or their partial results.
#[derive(Debug)]
pub struct Group {
    /// The places of the keys in the input. There is at least one.
    pub keys: Vec<usize>,
    /// Each has an accumulator for groups.
    pub calls: Vec<Arc<AggregateFunctionExpr>>,
    /// Whether the input is the output of another of these, which gave partial results.
    pub merges: bool,
    pub is_partial: bool,
    pub expected_groups: usize,
}

impl Operator for Group {
    fn run(self: Arc<Self>, task: Task) -> Result<Batches> {
        Ok(expanded(stream::once(self.groups(task)), Ok))
    }
}

impl Group {
    async fn groups(self: Arc<Self>, task: Task) -> Result<Batches> {
        let accumulators = self.calls.iter().map(|call| call.create_groups_accumulator());
        let mut accumulators = accumulators.collect::<Result<Vec<_>, _>>()?;
        let schema = Arc::new(task.exec.schema().project(&Vec::from_iter(0..self.keys.len()))?);
        let types = Vec::from_iter(schema.fields().iter().map(|field| field.data_type().clone()));
        let mut keys = GroupKeys::new(&types, self.expected_groups);
        let (mut input, memory) = (task.input(0)?, task.reservation());
        while let Some(batch) = input.try_next().await? {
            if batch.num_rows() > 0 {
                self.add(&batch, &mut keys, &mut accumulators)?;
                let held: usize = accumulators.iter().map(|accumulator| accumulator.size()).sum();
                memory.try_resize(held + keys.bytes()).map_err(classify)?;
            }
        }
        let count = keys.count();
        if count == 0 {
            return Ok(stream::empty().boxed());
        }
        let piece = |piece: Vec<ArrayRef>| batch_of(schema.clone(), piece.clone(), piece[0].len());
        let pieces = keys.into_pieces().into_iter().map(piece).collect::<Result<Vec<_>>>()?;
        let mut columns = joined(schema, &pieces, &memory)?.columns().to_vec();
        for mut accumulator in accumulators {
            match self.is_partial {
                true => columns.extend(accumulator.state(EmitTo::All)?),
                false => columns.push(accumulator.evaluate(EmitTo::All)?),
            }
        }
        let held = columns.iter().map(|column| column.get_array_memory_size()).sum();
        memory.try_resize(held).map_err(classify)?;
        let (bytes, all, mut done) = (RowBytes::of(&columns), task.output(columns, count)?, 0);
        Ok(steps(move || {
            let (rows, _held) = (bytes.fitting(done as u32..count as u32), &memory);
            done += rows;
            Ok((rows > 0).then(|| all.slice(done - rows, rows)))
        }))
    }

    fn add(
        &self,
        batch: &RecordBatch,
        keys: &mut GroupKeys,
        accumulators: &mut [Box<dyn GroupsAccumulator>],
    ) -> Result<()> {
        let numbers = keys.add(batch.project(&self.keys)?.columns())?;
        let groups = Vec::from_iter(numbers.into_iter().map(|number| number as usize));
        let mut states = batch.columns().iter().skip(self.keys.len()).cloned();
        for (call, accumulator) in self.calls.iter().zip(accumulators) {
            if self.merges {
                let own = Vec::from_iter(states.by_ref().take(call.state_fields()?.len()));
                accumulator.merge_batch(&own, &groups, keys.count())?;
            } else {
                let arguments = call.expressions().into_iter();
                let arguments =
                    arguments.map(|value| value.evaluate(batch)?.into_array(groups.len()));
                let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
                accumulator.update_batch(&arguments, &groups, None, keys.count())?;
            }
        }
        Ok(())
    }
}
