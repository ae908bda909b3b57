//! Runs a plan into a sink: its shared parts first, and again in another way if it must.
//!
//! | After | The next attempt |
//! |---|---|
//! | An error in a row | Keeps each condition behind its guards. See `pushdown.rs`. |
//! | Running out of memory | Has sorts that spill, then joins that spill too, and then one partition |

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::error::ArrowError::OffsetOverflowError;
use datafusion::common::config::ConfigNonZeroUsize;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use datafusion::prelude::SessionConfig;
use freshet_base::{Code, Error, ErrorKind, Interrupt, Result, STACK_BYTES};
use futures::StreamExt;
use futures::stream::{AbortHandle, Abortable, SelectAll, abortable};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::deferred::expand;
use crate::estimate::Estimator;
use crate::join_order::order_joins;
use crate::narrow::narrow_integers;
use crate::nodes::{PlanNode, Shared};
use crate::optimizer::prepare;
use crate::physical::{Planner, Strategy};
use crate::profile::Planned;
use crate::spool::{Spool, Spooled, Spools};
use crate::{AsStored, Placement, Profile, Workers};

/// The rows of shared plans may take one part in this many of the budget.
const BUDGET_PER_SPOOLS: usize = 8;
/// Other statements may hold the memory instead, so an attempt waits no longer than this for it.
const TIME_TO_UNWIND: Duration = Duration::from_millis(250);

/// Takes the rows of a plan, from several threads at once. Each `partition` is in order.
pub trait Sink: Sync {
    fn accept(&self, partition: usize, batch: RecordBatch) -> Result<()>;

    /// An operator that does the sink's work on any of `machines`, wherever the rows of `input` are.
    fn delegate(
        &self,
        _input: &Arc<dyn ExecutionPlan>,
        _machines: usize,
    ) -> Option<Arc<dyn ExecutionPlan>> {
        None
    }

    /// Receives the output of the operator from [`Self::delegate`].
    fn accept_delegated(&self, _batch: RecordBatch) -> Result<()> {
        Err(Error::internal("this sink delegates nothing"))
    }
}

/// Runs plans. Clones of an executor share its threads and its memory budget.
#[derive(Clone)]
pub struct Executor {
    runtime: Arc<Runtime>,
    pub(crate) session: Arc<SessionState>,
    memory_bytes: usize,
    pub(crate) workers: Option<Arc<dyn Workers>>,
    spill_folder: Arc<Path>,
    pub(crate) stored: AsStored,
    /// Gets the operators of every plan that runs through this clone of the executor.
    pub profile: Option<Arc<Profile>>,
    /// Stops every plan that runs through this clone of the executor.
    pub interrupt: Interrupt,
}

impl Executor {
    pub fn new(memory_bytes: usize, spill_folder: &Path, stored: AsStored) -> Result<Self> {
        let mut config = SessionConfig::new();
        let merge_bytes = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *merge_bytes = (*merge_bytes).min(memory_bytes / 64);
        let session = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(environment(memory_bytes, spill_folder)?)
            .build();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        Ok(Self {
            runtime: runtime.into(),
            session: configured(session)?.into(),
            memory_bytes,
            spill_folder: spill_folder.into(),
            stored,
            profile: None,
            interrupt: Interrupt::default(),
            workers: None,
        })
    }

    pub fn under(&self, interrupt: Interrupt) -> Self {
        Self { interrupt, ..self.clone() }
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// A share of the budget, for memory that is held outside any plan.
    pub fn reservation(&self, purpose: &str) -> MemoryReservation {
        MemoryConsumer::new(purpose).register(&self.session.runtime_env().memory_pool)
    }

    /// Runs `plan` into a sink. If memory runs out, it starts again with a new sink.
    pub fn run<S: Sink>(&self, plan: LogicalPlan, new_sink: impl Fn() -> S) -> Result<S> {
        self.with_workers(None).run_anywhere(plan, new_sink)
    }

    /// As [`Self::run`], but on the workers if the plan is large. The sink may then get the rows in
    /// any order that the plan does not rule out.
    pub fn run_anywhere<S: Sink>(&self, plan: LogicalPlan, new_sink: impl Fn() -> S) -> Result<S> {
        let memory = self.reservation("deferred");
        let plan = expand(plan, self, &memory)?;
        let attempt = |placement| {
            Run::new(self, placement, true).stage(prepare(plan.clone(), placement)?, &new_sink)
        };
        match attempt(Placement::Implied) {
            Err(error) if error.kind() == ErrorKind::Data && may_pass_a_guard(&plan)? => {
                attempt(Placement::Guarded)
            }
            outcome => outcome,
        }
    }

    /// Gives the profile the operators that would run `plan`, and runs none of them.
    pub fn explain(&self, plan: LogicalPlan) -> Result<()> {
        let (memory, placement) = (self.reservation("deferred"), Placement::Implied);
        let plan = expand(plan, &Self { profile: None, ..self.clone() }, &memory)?;
        let new_sink = || Collector { batches: Mutex::default(), memory: memory.new_empty() };
        Run::new(self, placement, false).stage(prepare(plan, placement)?, &new_sink).map(drop)
    }

    /// All rows of `plan`, in its order if it has one. They must fit in the budget.
    pub fn collect(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        let new_sink =
            || Collector { batches: Mutex::default(), memory: self.reservation("result") };
        let mut batches = self.run(plan, new_sink)?.batches.into_inner();
        batches.sort_by_key(|(partition, _)| *partition);
        Ok(batches.into_iter().map(|(_, batch)| batch).collect())
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// Gives each batch to `accept`, with its partition.
    pub fn drain(
        &self,
        session: &SessionState,
        physical: Arc<dyn ExecutionPlan>,
        accept: &(dyn Fn(usize, RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        let streams = {
            let _inside = self.runtime.enter();
            execute_stream_partitioned(physical, session.task_ctx()).map_err(classify)?
        };
        let count = streams.len().min(2 * session.config().target_partitions()).max(1);
        let mut shares = Vec::from_iter((0..count).map(|_| SelectAll::new()));
        // A union has the partitions of all its branches, so a thread may have to take several.
        for (partition, stream) in streams.into_iter().enumerate() {
            shares[partition % count].push(stream.map(move |batch| (partition, batch)));
        }
        // Once one partition has failed, the others may wait for it forever, so abort them.
        let (mut shares, aborts): (Vec<_>, Vec<_>) = shares.into_iter().map(abortable).unzip();
        let drain = |mut share: Abortable<SelectAll<_>>| {
            let pump = || loop {
                self.interrupt.check()?;
                let next = async { timeout(Interrupt::INTERVAL, share.next()).await };
                match self.runtime.block_on(next) {
                    Ok(Some((partition, batch))) => {
                        accept(partition, Result::map_err(batch, classify)?)?
                    }
                    Ok(None) => return Ok(()),
                    Err(_still_working) => {}
                }
            };
            Error::catch_panic(pump).inspect_err(|_| aborts.iter().for_each(AbortHandle::abort))
        };
        let others = shares.split_off(1);
        thread::scope(|scope| {
            let spawn = |share| {
                let builder = thread::Builder::new().stack_size(STACK_BYTES);
                builder.spawn_scoped(scope, move || drain(share)).map_err(|error| {
                    aborts.iter().for_each(AbortHandle::abort);
                    Error::new(Code::OUT_OF_MEMORY, format!("A thread cannot be started: {error}"))
                })
            };
            let others = others.into_iter().map(spawn).collect::<Result<Vec<_>>>()?;
            shares.into_iter().try_for_each(drain)?;
            let join = |other: thread::ScopedJoinHandle<_>| {
                other.join().map_err(|panic| Error::from_panic(&*panic))?
            };
            others.into_iter().try_for_each(join)
        })
    }
}

/// Whether `plan` has a node below which a condition or a value can get ahead of its guard.
fn may_pass_a_guard(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::{Aggregate, Extension, Join, Unnest};
    Ok(plan.exists(|node| Ok(matches!(node, Aggregate(_) | Extension(_) | Join(_) | Unnest(_))))?)
}

/// One attempt at a plan and at the shared plans in it.
struct Run<'a> {
    executor: &'a Executor,
    placement: Placement,
    /// Otherwise it only plans.
    gives_rows: bool,
    spools: Spools,
    spooled: Arc<MemoryReservation>,
}

impl<'a> Run<'a> {
    fn new(executor: &'a Executor, placement: Placement, gives_rows: bool) -> Self {
        let spooled = executor.reservation("shared").into();
        Self { executor, placement, gives_rows, spools: Spools::new(), spooled }
    }

    /// Runs `plan`, which must come from [`prepare`].
    fn stage<S: Sink>(&mut self, plan: LogicalPlan, new_sink: &dyn Fn() -> S) -> Result<S> {
        let (executor, mut shared, mut has_join) = (self.executor, Vec::new(), false);
        let mut has_groups = false;
        plan.apply(|node| {
            has_groups |=
                matches!(node, LogicalPlan::Aggregate(groups) if !groups.group_expr.is_empty());
            has_join |= matches!(node, LogicalPlan::Join(_));
            if let Some(PlanNode::Shared(node)) = PlanNode::of(node) {
                shared.push(node.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        shared.into_iter().try_for_each(|shared| self.spool(shared))?;

        let estimator = Estimator::new(
            executor.stored,
            &self.spools,
            has_join || has_groups || !self.gives_rows,
        );
        let mut plan = narrow_integers(plan, executor.stored)?;
        if has_join && self.placement != Placement::Guarded {
            plan = order_joins(plan, &estimator)?;
        }
        let stage = Stage { executor, plan: plan.into(), estimator, spools: &self.spools };
        if !self.gives_rows {
            stage.note(&stage.operators(stage.strategies()[0])?.1);
            return Ok(new_sink());
        }
        match &executor.workers {
            Some(workers) => stage.run_on(&**workers, new_sink),
            None => stage.run_here(new_sink),
        }
    }

    fn spool(&mut self, shared: Shared) -> Result<()> {
        if self.spools.contains_key(&shared) {
            return Ok(());
        }
        let (executor, spooled) = (self.executor, self.spooled.clone());
        let (mut plan, memory) = (shared.plan.as_ref().clone(), executor.reservation("deferred"));
        if !shared.is_stage {
            plan = prepare(expand(plan, executor, &memory)?, self.placement)?;
        }
        let (folder, most_bytes) =
            (&executor.spill_folder, executor.memory_bytes / BUDGET_PER_SPOOLS);
        let new_spool = || Spool::new(&shared, folder.clone(), spooled.clone(), most_bytes);
        let Spooled { table, rows } = self.stage(plan, &new_spool)?.finish()?;
        self.spools.insert(shared, Spooled { table, rows: rows.filter(|_| self.gives_rows) });
        Ok(())
    }
}

/// A plan whose shared parts have run, and whose joins have their order.
pub struct Stage<'a> {
    pub executor: &'a Executor,
    pub plan: Arc<LogicalPlan>,
    estimator: Estimator<'a>,
    spools: &'a Spools,
}

impl Stage<'_> {
    /// Each needs less memory than the one before.
    fn strategies(&self) -> [Strategy; 4] {
        let partitions = self.executor.session.config().target_partitions();
        let fast =
            Strategy { partitions, is_portable: false, sorts_spill: false, joins_spill: false };
        let spilling = Strategy { sorts_spill: true, joins_spill: true, ..fast };
        // Sorts in several partitions can leave no memory to merge them in.
        [
            fast,
            Strategy { sorts_spill: true, ..fast },
            spilling,
            Strategy { partitions: 1, ..spilling },
        ]
    }

    fn operators(&self, strategy: Strategy) -> Result<(Arc<dyn ExecutionPlan>, Planned)> {
        let Self { executor, estimator, spools, plan } = self;
        Planner {
            executor,
            strategy,
            estimator,
            spools,
            operands: Cell::new(0),
            rounds: Default::default(),
        }
        .plan(plan)
    }

    /// The plan in operators that can be sent to workers.
    pub fn portable(&self, partitions: usize, joins_spill: bool) -> Result<Arc<dyn ExecutionPlan>> {
        let strategy = Strategy { partitions, is_portable: true, sorts_spill: true, joins_spill };
        Ok(self.operators(strategy)?.0)
    }

    fn note(&self, planned: &Planned) {
        self.executor.profile.iter().for_each(|profile| profile.add(planned, self.executor.stored));
    }

    pub(crate) fn run_here<S: Sink>(&self, new_sink: &dyn Fn() -> S) -> Result<S> {
        let attempt = |strategy| {
            let ((operators, planned), sink) = (self.operators(strategy)?, new_sink());
            let accept = |partition, batch| sink.accept(partition, batch);
            self.executor.drain(&self.executor.session, operators, &accept)?;
            self.note(&planned);
            Ok(sink)
        };
        let [first, others @ ..] = self.strategies();
        let pool = &self.executor.session.runtime_env().memory_pool;
        let reserved = pool.reserved();
        others.into_iter().fold(attempt(first), |outcome: Result<S>, strategy| match outcome {
            Err(error) if error.kind() == ErrorKind::Memory => {
                // The tasks of the failed attempt give their memory back as they end, which takes a moment.
                let failed_at = Instant::now();
                while pool.reserved() > reserved && failed_at.elapsed() < TIME_TO_UNWIND {
                    thread::sleep(Duration::from_millis(1));
                }
                attempt(strategy)
            }
            outcome => outcome,
        })
    }
}

/// DataFusion's runtime, with the memory pool of a process's plans and the folder they spill to.
pub fn environment(memory_bytes: usize, spill_folder: &Path) -> Result<Arc<RuntimeEnv>> {
    let pool = Arc::new(FairSpillPool::new(memory_bytes));
    let builder = RuntimeEnvBuilder::new().with_memory_pool(pool);
    Ok(builder.with_temp_file_path(spill_folder).build_arc()?)
}

/// `session` with the settings that every process needs to run our plans.
pub fn configured(mut session: SessionState) -> Result<SessionState, DataFusionError> {
    // An exchange deadlocks if it has two spill files open (DataFusion issue 24883), so each batch closes its own.
    session.config_mut().options_mut().execution.max_spill_file_size_bytes =
        ConfigNonZeroUsize::try_new(1)?;
    Ok(session)
}

/// Converts an error like `Error::from`, and also recognizes a lack of memory or disk space.
pub fn classify(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => out_of_memory(),
        DataFusionError::ArrowError(cause, _) if matches!(**cause, OffsetOverflowError(_)) => {
            freshet_types::size::batch_too_large()
        }
        _ => error.into(),
    }
}

pub(crate) fn out_of_memory() -> Error {
    let message = "The statement needs more memory than the budget allows. Raise it with --memory.";
    Error::new(Code::OUT_OF_MEMORY, message)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_that_outgrows_arrow_is_no_internal_error() {
        let error = classify(OffsetOverflowError(1 << 31).into());
        assert_eq!(error, freshet_types::size::batch_too_large());
    }
}
