//! Sessions and transactions: the wiring between the crates that hold the rules.
//!
//! ```text
//! let engine = Engine::open(Options::default())?;
//! let result = engine.session()?.execute("SELECT 1")?;
//! ```
//!
//! Internal to Freshet: no stable API.

mod background;
mod compute;
mod costs;
mod engine;
mod environment;
mod files;
mod history;
mod listings;
pub mod maintenance;
mod monitoring;
mod parameters;
mod past_results;
mod pipes;
mod queries;
mod result;
mod session;
mod statements;
mod tasks;

pub use engine::{Engine, Options};
pub use result::{QueryResult, TextRows};
pub use session::Session;
