use std::path::Path;
use std::sync::Arc;
use std::thread;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::SessionConfig;
use freshet_base::{Code, Error, ErrorKind, Interrupt, Result, STACK_BYTES};
use futures::StreamExt;
use futures::stream::{AbortHandle, Abortable, abortable};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::carry;
use crate::checkpoint::interruptible;
use crate::optimizer::optimize;
use crate::ordering::physical_rules;
use crate::shared::{Shared, Spool};

/// The shared plans that have run, each with its rows.
type Spools = Vec<(Arc<Shared>, Arc<dyn TableProvider>)>;

/// Takes the rows of a plan, from several threads at once. Each `partition` is in order.
pub trait Sink: Sync {
    fn accept(&self, partition: usize, batch: RecordBatch) -> Result<()>;
}

/// Clones share their threads and their memory budget.
#[derive(Clone)]
pub struct Executor {
    runtime: Arc<Runtime>,
    hash_joins: Arc<SessionState>,
    /// Slower, but these joins can spill.
    merge_joins: Arc<SessionState>,
    spill_folder: Arc<Path>,
    /// It stops every plan that runs through this clone.
    pub interrupt: Interrupt,
}

impl Executor {
    pub fn new(memory_bytes: usize, spill_folder: &Path) -> Result<Self> {
        let environment = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(FairSpillPool::new(memory_bytes)))
            .with_temp_file_path(spill_folder)
            .build_arc()?;
        let session = |prefer_hash_join| {
            let mut config = SessionConfig::new();
            let options = config.options_mut();
            options.optimizer.prefer_hash_join = prefer_hash_join;
            // Our scans take no filters at run time, so making them would be wasted.
            options.optimizer.enable_join_dynamic_filter_pushdown = false;
            options.optimizer.enable_topk_dynamic_filter_pushdown = false;
            options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
            // The check compares nullability, which we never rely on.
            options.execution.skip_physical_aggregate_schema_check = true;
            let merge_bytes = &mut options.execution.sort_spill_reservation_bytes;
            *merge_bytes = (*merge_bytes).min(memory_bytes / 64);
            SessionStateBuilder::new()
                .with_config(config)
                .with_physical_optimizer_rules(physical_rules())
                .with_runtime_env(environment.clone())
                .build()
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_stack_size(STACK_BYTES)
            .enable_time()
            .build()?;
        Ok(Self {
            runtime: runtime.into(),
            hash_joins: session(true).into(),
            merge_joins: session(false).into(),
            spill_folder: spill_folder.into(),
            interrupt: Interrupt::default(),
        })
    }

    pub fn under(&self, interrupt: Interrupt) -> Self {
        Self { interrupt, ..self.clone() }
    }

    /// A share of the budget, for memory that is held outside any plan.
    pub fn reservation(&self, purpose: &str) -> MemoryReservation {
        MemoryConsumer::new(purpose).register(&self.hash_joins.runtime_env().memory_pool)
    }

    /// Runs `plan` into a sink. If memory runs out, it starts again with a new sink.
    pub fn run<S: Sink>(&self, plan: LogicalPlan, new_sink: impl Fn() -> S) -> Result<S> {
        self.run_sharing(plan, &|| Ok(new_sink()), &mut Spools::new())
    }

    fn run_sharing<S: Sink>(
        &self,
        plan: LogicalPlan,
        new_sink: &dyn Fn() -> Result<S>,
        spools: &mut Spools,
    ) -> Result<S> {
        let plan = optimize(plan)?.transform_up(|mut node| {
            let LogicalPlan::TableScan(scan) = &mut node else { return Ok(Transformed::no(node)) };
            if let Some(shared) = Shared::of(scan) {
                scan.source = provider_as_source(self.rows_of(shared, spools).map_err(carry)?);
            }
            Ok(Transformed::yes(node))
        })?;
        let attempt = |session| {
            let sink = new_sink()?;
            self.run_in(session, &plan.data, &sink).map(|()| sink)
        };
        match attempt(&self.hash_joins) {
            Err(error) if error.kind() == ErrorKind::Memory => attempt(&self.merge_joins),
            outcome => outcome,
        }
    }

    fn rows_of(&self, shared: Arc<Shared>, spools: &mut Spools) -> Result<Arc<dyn TableProvider>> {
        if let Some((_, rows)) = spools.iter().find(|(known, _)| Arc::ptr_eq(known, &shared)) {
            return Ok(rows.clone());
        }
        let new_spool = || Spool::new(&shared, &self.spill_folder);
        let rows = self.run_sharing(shared.plan.clone(), &new_spool, spools)?.into_table()?;
        spools.push((shared, rows.clone()));
        Ok(rows)
    }

    /// All rows of `plan`, in its order if it has one. They must fit in the budget.
    pub fn collect(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        let new_sink =
            || Collector { batches: Mutex::default(), memory: self.reservation("result") };
        let mut batches = self.run(plan, new_sink)?.batches.into_inner();
        batches.sort_by_key(|(partition, _)| *partition);
        Ok(batches.into_iter().map(|(_, batch)| batch).collect())
    }

    fn run_in(&self, session: &SessionState, plan: &LogicalPlan, sink: &impl Sink) -> Result<()> {
        let physical = session.query_planner().create_physical_plan(plan, session);
        let physical = self.runtime.block_on(physical)?;
        let physical = interruptible(physical, &self.interrupt)?;
        let streams = {
            let _inside = self.runtime.enter();
            execute_stream_partitioned(physical, session.task_ctx()).map_err(classify)?
        };
        // Once one partition has failed, the others may be waiting for it for good.
        let (mut streams, aborts): (Vec<_>, Vec<_>) = streams.into_iter().map(abortable).unzip();
        let drain = |partition, mut stream: Abortable<SendableRecordBatchStream>| {
            let pump = || loop {
                self.interrupt.check()?;
                match self
                    .runtime
                    .block_on(async { timeout(Interrupt::INTERVAL, stream.next()).await })
                {
                    Ok(Some(batch)) => sink.accept(partition, batch.map_err(classify)?)?,
                    Ok(None) => return Ok(()),
                    Err(_still_working) => {}
                }
            };
            Error::catch_panic(pump).inspect_err(|_| aborts.iter().for_each(AbortHandle::abort))
        };
        let others = streams.split_off(streams.len().min(1));
        thread::scope(|scope| {
            let spawn = |(stream, partition)| {
                let builder = thread::Builder::new().stack_size(STACK_BYTES);
                builder.spawn_scoped(scope, move || drain(partition, stream))
            };
            let others = others.into_iter().zip(1..).map(spawn).collect::<Result<Vec<_>, _>>()?;
            streams.into_iter().try_for_each(|stream| drain(0, stream))?;
            let join = |other: thread::ScopedJoinHandle<_>| {
                other.join().map_err(|panic| Error::from_panic(&*panic))?
            };
            others.into_iter().try_for_each(join)
        })
    }
}

/// As `Error::from`, but it also knows DataFusion's word for being out of memory.
pub fn classify(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => Error::new(
            Code::OUT_OF_MEMORY,
            "The statement needs more memory than the budget allows. Raise it with --memory.",
        ),
        _ => error.into(),
    }
}

struct Collector {
    batches: Mutex<Vec<(usize, RecordBatch)>>,
    memory: MemoryReservation,
}

impl Sink for Collector {
    fn accept(&self, partition: usize, batch: RecordBatch) -> Result<()> {
        self.memory.try_grow(freshet_types::batch_bytes(&batch)).map_err(classify)?;
        self.batches.lock().push((partition, batch));
        Ok(())
    }
}
