//! Who may pass a privilege on, and how a user proves who they are. Nothing here writes.
//!
//! What a principal holds is in the catalog's [`freshet_catalog::Resolver`], for every name passes
//! through that.
//!
//! Internal to Freshet: no stable API.

mod credentials;
mod granting;
mod throttle;

pub use credentials::{Credential, fingerprint, hash_password, public_key};
pub use granting::{check_shareable, grantor, inherited_grants};
pub use throttle::Throttle;
