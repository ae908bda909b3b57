//! One dynamic table's next step: decide it, run it, commit it.
//!
//! A *run* locks some dynamic tables and all that they read, chooses one data timestamp, and
//! refreshes them in order. For each table, the rows, the helper tables, the source versions
//! consumed and the history record are one commit.
//!
//! Internal to Freshet: no stable API.

mod compile;
mod create;
mod crews;
mod decide;
mod explain;
mod inlined;
mod inputs;
mod mode;
mod pipeline;
mod refresh;
mod refresher;
mod run;
mod verify;
mod workspace;

pub use explain::Explained;
pub use freshet_delta::{Operator, Work};
pub use freshet_schedule::Graph;
pub use inlined::{find_function, find_view, sql_functions, sql_view};
pub use pipeline::check_pipeline;
pub use refresher::{Refreshed, Refresher};
pub use verify::{Discrepancy, Verification};
