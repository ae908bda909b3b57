//! Plans that are used more than once.
//!
//! DataFusion takes a plan for a tree, so a part that is used twice is planned and run twice, and
//! nesting doubles that at each level. A small part is best repeated, for each copy gets its own
//! filters and columns. A large one hides behind a scan of [`Shared`], and runs once.

use std::any::Any;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::internal_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::{DataFusionError, Result as FusionResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use freshet_base::Result;
use freshet_types::batch_of;
use futures::{TryStreamExt, stream};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::{Sink, carry, plan};

/// Projections do not count: the binder makes many, and they merge.
const MAX_REPEATED_OPERATORS: usize = 40;

#[derive(Debug)]
pub struct Shared {
    pub plan: LogicalPlan,
    /// It was cut from a plan that is ready to run, and must not be cut again.
    pub(crate) is_stage: bool,
    schema: SchemaRef,
}

/// A plan with the same rows and column names that is cheap to repeat.
pub fn share(node: LogicalPlan) -> Result<LogicalPlan> {
    if operators_in(&node)? <= MAX_REPEATED_OPERATORS {
        return Ok(node);
    }
    if !can_run_alone(&node)? {
        let each = |input| share(input).map(Transformed::yes).map_err(carry);
        return Ok(node.map_children(each)?.data);
    }
    Shared::behind_scan(node)
}

/// The operators of a plan from [`share`] that is still large, for it cannot run alone. Else none.
pub fn unshared_operators(node: &LogicalPlan) -> Result<usize> {
    operators_in(node).map(|count| if count > MAX_REPEATED_OPERATORS { count } else { 0 })
}

fn operators_in(node: &LogicalPlan) -> Result<usize> {
    let mut operators = 0;
    node.apply(|part| {
        operators += usize::from(!matches!(part, LogicalPlan::Projection(_)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(operators)
}

pub(crate) fn can_run_alone(node: &LogicalPlan) -> Result<bool> {
    let has_list = node.schema().fields().iter().any(|field| field.data_type().is_nested());
    let correlated = node.exists(|part| Ok(part.contains_outer_reference()))?;
    // A limit above it would rely on its order.
    Ok(!(has_list || correlated || plan::is_ordered(node) || plan::is_unfinished_recursion(node)))
}

impl Shared {
    /// A scan with the rows and column names of `node`, which is planned by itself.
    pub fn behind_scan(node: LogicalPlan) -> Result<LogicalPlan> {
        Self::hide(node, false)
    }

    pub(crate) fn hide(node: LogicalPlan, is_stage: bool) -> Result<LogicalPlan> {
        let fields = node.schema().fields().iter().enumerate();
        let fields = fields
            .map(|(place, field)| Field::new(place.to_string(), field.data_type().clone(), true));
        let (schema, names) =
            (Arc::new(Schema::new(Vec::from_iter(fields))), node.schema().columns());
        plan::rename(
            plan::scan("shared", Arc::new(Shared { plan: node, is_stage, schema }))?,
            names,
        )
    }

    /// Scans of one shared plan give the same pointer.
    pub fn of(scan: &TableScan) -> Option<Arc<Self>> {
        let provider: Arc<dyn Any + Send + Sync> = source_as_provider(&scan.source).ok()?;
        provider.downcast().ok()
    }
}

#[async_trait]
impl TableProvider for Shared {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        internal_err!("a shared plan was not run beforehand")
    }
}

/// Takes the rows of a shared plan to a temporary file.
pub(crate) struct Spool {
    rows: Spooled,
    writer: Mutex<StreamWriter<BufWriter<File>>>,
}

#[derive(Debug)]
struct Spooled {
    file: NamedTempFile,
    schema: SchemaRef,
}

impl Spool {
    pub fn new(shared: &Shared, folder: &Path) -> Result<Self> {
        let (file, schema) = (NamedTempFile::new_in(folder)?, shared.schema.clone());
        let writer = Mutex::new(StreamWriter::try_new_buffered(file.reopen()?, &schema)?);
        Ok(Self { rows: Spooled { file, schema }, writer })
    }

    pub fn into_table(self) -> Result<Arc<dyn TableProvider>> {
        self.writer.into_inner().into_inner()?.into_inner()?;
        Ok(Arc::new(StreamingTable::try_new(self.rows.schema.clone(), vec![Arc::new(self.rows)])?))
    }
}

impl Sink for Spool {
    fn accept(&self, _partition: usize, batch: RecordBatch) -> Result<()> {
        let batch = batch_of(self.rows.schema.clone(), batch.columns().to_vec(), batch.num_rows())?;
        Ok(self.writer.lock().write(&batch)?)
    }
}

impl PartitionStream for Spooled {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let open = || {
            let reader = StreamReader::try_new(BufReader::new(self.file.reopen()?), None)?;
            Ok::<_, DataFusionError>(stream::iter(reader).err_into::<DataFusionError>())
        };
        let batches = stream::iter([open()]).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
