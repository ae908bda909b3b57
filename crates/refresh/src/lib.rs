//! One dynamic table's next step: decide it, run it, commit it.
//!
//! Start with `run.rs`, which explains how the tables of a pipeline are refreshed to one data
//! timestamp. `feed` gives the changes of a table or a view, for streams and CHANGES.
//!
//! Internal to Freshet: no stable API.

mod activity;
mod attempt;
mod clone;
mod columns;
mod compile;
mod custom;
mod decide;
mod define;
mod evolve;
mod expiry;
mod explain;
mod feed;
mod frozen;
mod inputs;

mod mode;
mod pipeline;
mod plan;
mod predict;
mod refresh;
mod refresher;
mod run;
mod scheduling;
mod slices;
mod sources;
mod step_pools;
mod streams;
mod tables;
mod verify;

pub use attempt::INPUTS_FAILED;
pub use clone::Cloning;
pub use columns::bind_over_columns;
pub use define::{Definer, InitialState};
pub use expiry::expire_rows;
pub use explain::ExplainedStep;
pub use feed::{Feed, RowIdentity, Span};
pub use freshet_delta::{Operator, StepMetrics};
pub use frozen::FrozenRegion;
pub use pipeline::{graph_of, reads_of};
pub use predict::Prediction;
pub use refresher::Refresher;
pub use run::{Caller, RefreshReport, Run, RunRequest};
pub use scheduling::{MAX_FAILURES, Scheduling};
pub use streams::{changes_in, new_stream, stream_has_data, stream_rows};
pub use verify::{Discrepancy, Verification};
