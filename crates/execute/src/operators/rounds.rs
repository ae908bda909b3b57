//! The rounds of a recursion: their limit, and the rows that each passes to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use freshet_base::{Code, Error, Result};
use freshet_types::batch_bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{BATCH_ROWS, Batches, Operator, Task};
use crate::classify;

pub const MAX_ROUNDS: usize = 20_000;

/// The rows of the round before. DataFusion lets them be read once, and a subquery may read them again.
pub type PreviousRound = Arc<Mutex<Vec<RecordBatch>>>;

/// Some columns of the round before.
#[derive(Debug)]
pub struct RoundScan {
    pub previous: PreviousRound,
    pub columns: Vec<usize>,
}

impl Operator for RoundScan {
    fn run(self: Arc<Self>, task: Task) -> Result<Batches> {
        let batches = self.previous.lock().clone();
        let project = move |batch: RecordBatch| {
            task.output(
                self.columns.iter().map(|&place| batch.column(place).clone()).collect(),
                batch.num_rows(),
            )
        };
        Ok(stream::iter(batches).map(project).boxed())
    }
}

/// The step of a recursion. Its inputs are the step's rows and DataFusion's work table. It fails once it
/// has run more often than any sound one does.
#[derive(Debug, Default)]
pub struct Rounds {
    pub previous: PreviousRound,
    /// The full batches that the rows of its rounds would take. A round that goes on takes at least one.
    batches: AtomicUsize,
}

impl Operator for Rounds {
    fn run(self: Arc<Self>, task: Task) -> Result<Batches> {
        let (previous, mut allowance) = (self.previous.clone(), 0);
        let round = async move {
            let (batches, memory): (Vec<_>, _) =
                (task.input(1)?.try_collect().await?, task.reservation());
            memory.try_grow(batches.iter().map(batch_bytes).sum()).map_err(classify)?;
            *previous.lock() = batches;
            Ok::<_, Error>(task.input(0)?.inspect(move |_| _ = &memory))
        };
        let count = move |batch: Result<RecordBatch>| {
            let rows = batch.as_ref().map_or(0, RecordBatch::num_rows);
            if rows > allowance {
                let batches = (rows - allowance).div_ceil(BATCH_ROWS);
                allowance += batches * BATCH_ROWS;
                if self.batches.fetch_add(batches, Ordering::Relaxed) + batches > MAX_ROUNDS {
                    let message = format!(
                        "A recursive query has not ended within the limit of {MAX_ROUNDS} rounds."
                    );
                    return Err(Error::new(Code::OUT_OF_RANGE, message));
                }
            }
            allowance -= rows;
            batch
        };
        Ok(stream::once(round).try_flatten().map(count).boxed())
    }
}
