//! The limit on the rounds of a recursion.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use freshet_base::{Code, Error, Result};
use futures::StreamExt;

use super::{BATCH_ROWS, Batches, Operator, Task};

pub const MAX_ROUNDS: usize = 20_000;

/// The step of a recursion. It fails once it has run more often than any sound one does.
#[derive(Debug, Default)]
pub struct Rounds {
    /// The full batches that the rows of its rounds would take. A round that goes on takes at least one.
    batches: AtomicUsize,
}

impl Operator for Rounds {
    fn run(self: Arc<Self>, task: Task) -> Result<Batches> {
        let mut allowance = 0;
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
        Ok(task.input(0)?.map(count).boxed())
    }
}
