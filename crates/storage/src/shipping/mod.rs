//! Keeps a store in a bucket, from which another machine can take it over.
//!
//! ```text
//! head.json                  who holds the store, and which of the next two make its catalog
//! catalog/3-120.base         the whole catalog, as holder 3 had it after 120 shipments
//! catalog/3-121.pages        the pages that changed since, one object for each shipment
//! segments/<id>.parquet      there before the commit that names it
//! stages/<stamp>/<path>      the files of internal stages
//! ```
//!
//! A commit is durable on the local disk, and is shipped within a second. Only the head is ever
//! overwritten, and only on condition that it is as its writer last saw it. A process that opens the
//! store writes itself into the head with the next *epoch*, so the one before fails at its next
//! write and stops. Until then it can do no harm:
//!
//! - Its catalog's keys and its ids have its epoch in them, and a staged file's key its time, so it
//!   overwrites nothing of its successor's.
//! - It deletes only what a head that it has written no longer names.

mod claim;
mod head;
mod restore;
mod shipper;
mod stages;

pub use claim::{bucket_of, open_catalog};
pub use head::Holder;
pub use shipper::Shipping;

const CATALOG_PARTS: &str = "catalog";
const STAGED_FILES: &str = "stages";
/// The ids that a holder gives start at its epoch times this.
const IDS_PER_EPOCH: i64 = 1 << 32;
