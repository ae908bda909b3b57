//! The workers that have been heard from lately.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_base::{Name, ObjectId, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use url::Url;

/// A worker that has missed five heartbeats is gone.
const LONGEST_SILENCE: Duration = Heartbeat::INTERVAL.saturating_mul(5);

/// A worker's offer to serve a warehouse.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    /// At which the server and the other workers reach it.
    pub url: String,
    /// Without one, the server's first.
    pub account: Option<Name>,
    pub warehouse: Name,
    pub cores: usize,
    pub version: String,
    pub is_leaving: bool,
}

impl Heartbeat {
    pub const INTERVAL: Duration = Duration::from_secs(2);
    /// The server's route for them.
    pub const PATH: &str = "/freshet/workers";
}

#[derive(Clone, Debug)]
pub struct Member {
    pub url: Url,
    pub warehouse: ObjectId,
    pub cores: usize,
    pub joined_at: Timestamp,
    pub(crate) heard_at: Instant,
}

#[derive(Default)]
pub(crate) struct Roster(Mutex<BTreeMap<Url, Member>>);

impl Roster {
    pub fn admit(&self, member: Member) {
        let mut members = self.present();
        let joined_at = members.get(&member.url).map_or(member.joined_at, |known| known.joined_at);
        if members.insert(member.url.clone(), Member { joined_at, ..member.clone() }).is_none() {
            tracing::info!(worker = member.url.as_str(), "a worker has joined");
        }
    }

    pub fn dismiss(&self, url: &Url) {
        if self.present().remove(url).is_some() {
            tracing::info!(worker = url.as_str(), "a worker has left");
        }
    }

    /// Always in one order, so that a worker reads the same row groups again, from its cache.
    pub fn members(&self) -> Vec<Member> {
        self.present().values().cloned().collect()
    }

    fn present(&self) -> MutexGuard<'_, BTreeMap<Url, Member>> {
        let mut members = self.0.lock();
        members.retain(|_, member| member.heard_at.elapsed() < LONGEST_SILENCE);
        members
    }
}
