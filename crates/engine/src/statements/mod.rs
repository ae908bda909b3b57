//! A thin module for each family of statements.

mod alter;
mod call;
mod ddl;
pub mod dml;
mod dynamic_tables;
mod explain;
pub mod functions;
mod matches;
mod query;
pub mod rows;
mod settings;
mod tables;
