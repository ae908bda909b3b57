//! The way in for workers.

use freshet_base::{Code, Error, ObjectKind, Result};
use freshet_cluster::{Heartbeat, SECRET};

use crate::Engine;

impl Engine {
    /// `authorization` is the header with which the heartbeat came.
    pub fn hear_worker(&self, authorization: &[u8], heartbeat: &Heartbeat) -> Result<()> {
        let cluster = self
            .services
            .cluster
            .as_ref()
            .filter(|it| it.trust().secret.is_presented_by(authorization));
        let cluster = cluster.ok_or_else(|| {
            Error::new(Code::BAD_CREDENTIALS, format!("The server has no {SECRET}, or another."))
        })?;
        let (Heartbeat { account, warehouse, .. }, objects) =
            (heartbeat, self.services.store.catalog().objects());
        let account = account
            .as_ref()
            .map_or(objects.first_account(), |name| objects.child(None, ObjectKind::Account, name));
        let found = account
            .and_then(|account| objects.child(Some(account.id), ObjectKind::Warehouse, warehouse));
        let missing = || {
            Error::new(
                Code::WAREHOUSE_MISSING,
                format!("Warehouse '{warehouse}' does not exist in that account."),
            )
        };
        cluster.hear(&self.services.executor, heartbeat, found.ok_or_else(missing)?.id)
    }
}
