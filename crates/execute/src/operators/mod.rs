//! The operators that we run in place of DataFusion's.
//!
//! Each bounds its batches in bytes as well as in rows, and counts what it holds in the budget. The
//! join, the sort and the grouping work in memory. If they run out, the executor starts again with DataFusion's,
//! which can spill. None of these travels to a worker.

mod columns;
mod compute;
mod distinct;
mod group;
mod join;
mod keys;
mod order;
mod rounds;
mod sets;
mod sort;
mod top;
mod unnest;
mod window;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as FusionResult;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use freshet_base::{Error, Result};
use freshet_types::size::check_batch;
use freshet_types::{batch_bytes, batch_of};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

pub use self::columns::{BATCH_BYTES, BATCH_ROWS, RowBytes};
pub(crate) use self::columns::{Integers, has_integers};
pub use self::compute::in_pieces;
pub(crate) use self::compute::{Compute, Filter};
pub(crate) use self::distinct::FirstValues;
pub(crate) use self::group::Group;
pub(crate) use self::join::{Join, Key, Lone, Residual, Search, Side};
pub(crate) use self::order::SortKey;
pub use self::rounds::MAX_ROUNDS;
pub(crate) use self::rounds::{PreviousRound, RoundScan, Rounds};
pub(crate) use self::sets::EachSet;
pub(crate) use self::sort::Sort;
pub(crate) use self::top::Top;
pub(crate) use self::unnest::Unnest;
pub(crate) use self::window::counts_months;
pub use self::window::{Call, Partitions};
pub(crate) use self::window::{Numbering, Window, window_expr};
use crate::{carry, classify};

pub(crate) type Exec = Arc<dyn ExecutionPlan>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(crate) trait Operator: fmt::Debug + Send + Sync + 'static {
    /// The rows of one partition. An operator that works long without a row gives an empty batch
    /// now and then, at which it can be stopped.
    fn run(self: Arc<Self>, task: Task) -> Result<Batches>;
}

/// One partition of one run of an operator.
#[derive(Clone)]
pub(crate) struct Task {
    exec: OperatorExec,
    partition: usize,
    context: Arc<TaskContext>,
}

type Common = Shared<BoxFuture<'static, Result<Arc<dyn Any + Send + Sync>>>>;

impl Task {
    fn partitions(&self) -> usize {
        self.exec.properties.partitioning.partition_count()
    }

    fn output(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        batch_of(self.exec.schema(), columns, rows)
    }

    fn reservation(&self) -> MemoryReservation {
        MemoryConsumer::new("operator").register(self.context.memory_pool())
    }

    /// This partition of the input at `place`.
    fn input(&self, place: usize) -> Result<Batches> {
        let batches = self.exec.inputs[place].execute(self.partition, self.context.clone());
        Ok(batches.map_err(classify)?.map_err(classify).boxed())
    }

    /// All partitions of the input at `place`, read at once, as one batch that `memory` pays for.
    async fn whole_input(&self, place: usize, memory: &MemoryReservation) -> Result<RecordBatch> {
        let input = &self.exec.inputs[place];
        let read = |partition| {
            let (task, memory) = (Self { partition, ..self.clone() }, memory.new_empty());
            SpawnedTask::spawn(async move {
                let (mut input, mut batches) = (task.input(place)?, Vec::new());
                while let Some(batch) = input.try_next().await? {
                    memory.try_grow(batch_bytes(&batch)).map_err(classify)?;
                    batches.push(batch);
                }
                Ok::<_, Error>((batches, memory))
            })
            .map(|outcome| outcome.map_err(|error| Error::internal(error.to_string()))?)
        };
        let parts = try_join_all((0..input.output_partitioning().partition_count()).map(read));
        let (batches, _held): (Vec<_>, Vec<_>) = parts.await?.into_iter().unzip();
        joined(input.schema(), &batches.concat(), memory)
    }

    /// The result of `work`, which is done once for all partitions, and is freed with the last.
    fn once<T: Send + Sync + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> BoxStream<'static, Result<Arc<T>>> {
        let mut handles = self.exec.common.lock();
        if handles.is_empty() {
            let work = work.map_ok(|value| Arc::new(value) as Arc<dyn Any + Send + Sync>);
            *handles = vec![work.boxed().shared(); self.partitions()];
        }
        let handle = handles.pop();
        let result = async move {
            let lost = || Error::internal("an operator has lost its state");
            handle.ok_or_else(lost)?.await?.downcast().map_err(|_| lost())
        };
        stream::once(result).boxed()
    }
}

/// `batches` as one, which `memory` pays for.
fn joined(
    schema: SchemaRef,
    batches: &[RecordBatch],
    memory: &MemoryReservation,
) -> Result<RecordBatch> {
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    let column = |place: usize| {
        let pieces = Vec::from_iter(batches.iter().map(|batch| batch.column(place).as_ref()));
        let sizes = pieces.iter().map(|piece| piece.to_data().get_slice_memory_size());
        let bytes = sizes.sum::<Result<usize, _>>()?;
        memory.try_grow(bytes).map_err(classify)?;
        // Arrow addresses the text of one array with 31 bits, and we number rows with 32.
        check_batch(bytes / 2).map_err(|_| crate::executor::out_of_memory())?;
        match pieces.is_empty() {
            true => Ok(new_empty_array(schema.field(place).data_type())),
            false => Ok(concat(&pieces)?),
        }
    };
    if rows >= u32::MAX as usize {
        return Err(crate::executor::out_of_memory());
    }
    let columns = (0..schema.fields().len()).map(column).collect::<Result<_>>()?;
    batch_of(schema, columns, rows)
}

/// The batches that `step` gives until it has none.
fn steps(mut step: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static) -> Batches {
    stream::iter(std::iter::from_fn(move || step().transpose())).boxed()
}

/// The batches that `expand` gives for each of `items`.
fn expanded<T>(
    items: impl futures::Stream<Item = Result<T>> + Send + 'static,
    mut expand: impl FnMut(T) -> Result<Batches> + Send + 'static,
) -> Batches {
    items.map(move |item| expand(item?)).try_flatten().boxed()
}

/// An [`Operator`] as DataFusion runs it.
#[derive(Clone)]
pub(crate) struct OperatorExec {
    operator: Arc<dyn Operator>,
    inputs: Vec<Exec>,
    properties: Arc<PlanProperties>,
    /// A handle on the common work for each partition that has not started yet.
    common: Arc<Mutex<Vec<Common>>>,
}

impl OperatorExec {
    pub fn plan(
        operator: impl Operator,
        inputs: Vec<Exec>,
        schema: SchemaRef,
        partitions: usize,
    ) -> Exec {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        let (operator, properties) = (Arc::new(operator), properties.into());
        Arc::new(Self { operator, inputs, properties, common: Arc::default() })
    }
}

impl fmt::Debug for OperatorExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.operator.fmt(f)
    }
}

impl DisplayAs for OperatorExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for OperatorExec {
    fn name(&self) -> &str {
        "OperatorExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Exec> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> FusionResult<TreeNodeRecursion>,
    ) -> FusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Exec>) -> FusionResult<Exec> {
        Ok(Arc::new(Self { inputs, common: Arc::default(), ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> FusionResult<SendableRecordBatchStream> {
        let task = Task { exec: self.clone(), partition, context };
        let batches = self.operator.clone().run(task).map_err(carry)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(carry))))
    }
}
