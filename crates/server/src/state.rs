//! What all requests share.

use std::sync::Arc;
use std::time::Instant;

use freshet_access::Throttle;
use freshet_base::Interrupt;
use freshet_engine::Engine;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::Config;
use crate::clients::Clients;
use crate::metrics::Metrics;
use crate::query::Queries;
use crate::transfers::Passes;

/// Each has a thread. Further ones wait.
const RUNNING_STATEMENTS: usize = 256;
/// Each takes about 20 MB and a core.
const CHECKED_PASSWORDS: usize = 4;

pub struct State {
    pub config: Config,
    pub clients: Clients,
    pub queries: Queries,
    pub passes: Passes,
    pub throttle: Mutex<Throttle>,
    pub metrics: Metrics,
    pub running: Semaphore,
    pub signing_in: Semaphore,
    /// Every statement is a part of it.
    pub closing: Interrupt,
    // Last, so that the sessions end before it.
    pub engine: Engine,
}

pub type Shared = axum::extract::State<Arc<State>>;

impl State {
    pub fn new(engine: Engine, config: Config) -> Self {
        let (clients, queries, passes, throttle, closing) = Default::default();
        let (running, signing_in) =
            (Semaphore::new(RUNNING_STATEMENTS), Semaphore::new(CHECKED_PASSWORDS));
        Self {
            config,
            clients,
            queries,
            passes,
            throttle,
            metrics: Metrics::new(),
            running,
            signing_in,
            closing,
            engine,
        }
    }

    pub fn scheme(&self) -> &'static str {
        if self.config.tls.is_some() { "https" } else { "http" }
    }

    /// Lets go of whatever has had its time.
    pub fn sweep(&self) {
        let now = Instant::now();
        for client in self.clients.all() {
            if let Some(reason) = client.reason_to_end(&self.config, now) {
                self.clients.end(&client, reason);
            }
        }
        self.queries.expire(now);
        self.passes.expire(now);
    }
}
