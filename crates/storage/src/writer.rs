//! Writes the rows of a table into segments, on the server or on its workers.
//!
//! A [`TableWriter`] writes in this process. It can delegate to a [`WriteExec`], which writes
//! segments wherever it runs and gives a parcel for each. A worker has no catalog, so each
//! partition on each machine has ids set aside for it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, LargeBinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as FusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use freshet_base::{Error, Result};
use freshet_catalog::Catalog;
use freshet_execute::{Sink, carry, classify};
use freshet_segment::{Layout, PackedSegment, Segment, SegmentFolder, SegmentWriter};
use futures::{StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Edit, Store};

/// Writes rows for a table, from any number of threads. Nobody sees them before a commit.
pub struct TableWriter {
    catalog: Arc<Catalog>,
    segments: SegmentWriter,
    /// The segments that workers have written for this writer.
    delegated: Mutex<Vec<Arc<Segment>>>,
}

impl Store {
    pub fn writer(&self, layout: &Layout) -> TableWriter {
        let segments = SegmentWriter::new(self.segments.clone(), layout.with_row_id());
        TableWriter { catalog: self.catalog.clone(), segments, delegated: Mutex::default() }
    }
}

impl TableWriter {
    /// Also builds the index on the columns at `key`, if there are any.
    pub fn indexing(self, key: &[usize]) -> Self {
        match key {
            [] => self,
            _ => Self { segments: self.segments.indexing(key.to_vec()), ..self },
        }
    }

    pub fn insert(&self, batch: &RecordBatch) -> Result<()> {
        let ids = Int64Array::from_iter_values(self.catalog.new_row_ids(batch.num_rows()));
        self.rewrite(batch.columns(), Arc::new(ids))
    }

    /// Writes rows that keep the ids which they had.
    pub fn rewrite(&self, columns: &[ArrayRef], row_ids: ArrayRef) -> Result<()> {
        let rows = row_ids.len();
        self.segments.write(columns.iter().cloned().chain([row_ids]).collect(), rows)
    }

    /// See [`SegmentWriter::rewrite_group`]. The last column is the row id.
    pub(crate) fn rewrite_group(
        &self,
        source: &Segment,
        group: usize,
        changed: Vec<Vec<ArrayRef>>,
    ) -> Result<()> {
        self.segments.rewrite_group(source, group, changed)
    }

    pub fn finish(self) -> Result<Edit> {
        let added = [self.segments.finish()?, self.delegated.into_inner()].concat();
        Ok(Edit { added, ..Edit::default() })
    }
}

impl Sink for TableWriter {
    fn accept(&self, _partition: usize, batch: RecordBatch) -> Result<()> {
        self.insert(&batch)
    }

    fn delegate(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        machines: usize,
    ) -> Option<Arc<dyn ExecutionPlan>> {
        // A single partition may be ordered, and is on the server anyway, so it is written here.
        let partitions =
            Some(input.output_partitioning().partition_count()).filter(|&count| count > 1)?;
        let writers = machines * partitions;
        let order = WriteSpec {
            layout: self.segments.layout().clone(),
            segment_ids: self.catalog.new_ids(writers * SEGMENTS_PER_WRITER),
            row_ids: self.catalog.new_row_ids(writers * ROWS_PER_WRITER),
        };
        Some(order.plan(0, self.segments.folder().clone(), input.clone()))
    }

    fn accept_delegated(&self, batch: RecordBatch) -> Result<()> {
        for parcel in batch.column(0).as_binary::<i64>().iter().flatten() {
            let parcel: PackedSegment = postcard::from_bytes(parcel)?;
            self.delegated.lock().push(parcel.adopt(self.segments.folder()));
        }
        Ok(())
    }
}

/// The name of the metric that counts the rows written.
pub const ROWS_WRITTEN: &str = "rows_written";
const SEGMENTS_PER_WRITER: usize = 256;
const ROWS_PER_WRITER: usize = 1 << 31;

static PARCELS: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![Field::new("parcel", DataType::LargeBinary, false)]))
});

/// What is to be written, and under which ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteSpec {
    /// The columns to write, of which the last is the row id.
    layout: Layout,
    segment_ids: Range<i64>,
    row_ids: Range<i64>,
}

#[derive(Debug)]
pub struct WriteExec {
    pub order: WriteSpec,
    /// The position of this machine among those that run the plan.
    task: usize,
    folder: Arc<SegmentFolder>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WriteSpec {
    pub fn plan(
        self,
        task: usize,
        folder: Arc<SegmentFolder>,
        input: Arc<dyn ExecutionPlan>,
    ) -> Arc<dyn ExecutionPlan> {
        let partitioning =
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(PARCELS.clone()),
            partitioning,
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Arc::new(WriteExec {
            order: self,
            task,
            folder,
            input,
            properties: properties.into(),
            metrics: Default::default(),
        })
    }

    async fn write(
        self,
        writer: usize,
        folder: Arc<SegmentFolder>,
        mut rows: SendableRecordBatchStream,
        written: Count,
    ) -> Result<RecordBatch> {
        let own = |all: Range<i64>, each: usize| {
            all.start + (writer * each) as i64
                ..all.end.min(all.start + ((writer + 1) * each) as i64)
        };
        let folder = folder.numbering(own(self.segment_ids, SEGMENTS_PER_WRITER));
        let segments = SegmentWriter::new(folder, self.layout);
        let mut row_ids = own(self.row_ids, ROWS_PER_WRITER);
        while let Some(batch) = rows.next().await.transpose().map_err(classify)? {
            let ids = Int64Array::from_iter_values(row_ids.by_ref().take(batch.num_rows()));
            if ids.len() < batch.num_rows() {
                return Err(Error::internal("a writer has run out of row ids"));
            }
            let columns = batch.columns().iter().cloned().chain([Arc::new(ids) as _]).collect();
            segments.write(columns, batch.num_rows())?;
            written.add(batch.num_rows());
        }
        let segments = segments.finish()?;
        let parcels = segments.iter().map(|segment| Ok(postcard::to_stdvec(&segment.parcel()?)?));
        let parcels = LargeBinaryArray::from_iter_values(parcels.collect::<Result<Vec<_>>>()?);
        segments.iter().for_each(|segment| drop(segment.hand_over()));
        Ok(RecordBatch::try_new(PARCELS.clone(), vec![Arc::new(parcels)])?)
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "WriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> FusionResult<TreeNodeRecursion>,
    ) -> FusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        Ok(self.order.clone().plan(self.task, self.folder.clone(), children.swap_remove(0)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> FusionResult<SendableRecordBatchStream> {
        let writer = self.task * self.properties.partitioning.partition_count() + partition;
        let rows = self.input.execute(partition, context)?;
        let written = MetricBuilder::new(&self.metrics).counter(ROWS_WRITTEN, partition);
        let parcels =
            self.order.clone().write(writer, self.folder.clone(), rows, written).map_err(carry);
        Ok(Box::pin(RecordBatchStreamAdapter::new(PARCELS.clone(), stream::once(parcels))))
    }
}
