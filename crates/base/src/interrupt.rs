//! Cancellation and time limits. Long work asks [`Interrupt::check`] between its steps.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::{Code, Error, Result};

/// Clones are one interrupt. A limit is in real time, for work takes no virtual time to speak of.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Scope>);

#[derive(Debug, Default)]
struct Scope {
    cancelled: AtomicBool,
    limit: Option<(Instant, Duration)>,
    outer: Option<Interrupt>,
}

impl Interrupt {
    /// The longest that a wait goes without a check.
    pub const INTERVAL: Duration = Duration::from_millis(50);

    /// For a part of the work, which ends with the whole and can end sooner.
    pub fn part(&self, limit: Option<Duration>) -> Self {
        let limit = limit.map(|limit| (Instant::now(), limit));
        Self(Arc::new(Scope { cancelled: false.into(), limit, outer: Some(self.clone()) }))
    }

    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        self.check_after(Duration::ZERO)
    }

    /// Fails as [`Self::check`] will once `wait` has passed.
    pub fn check_after(&self, wait: Duration) -> Result<()> {
        self.scopes().try_for_each(|scope| match scope.limit {
            _ if scope.cancelled.load(Ordering::Relaxed) => {
                Err(Error::new(Code::CANCELLED, "SQL execution canceled"))
            }
            Some((start, limit)) if start.elapsed().saturating_add(wait) >= limit => {
                let seconds = limit.as_secs_f64();
                let message = format!(
                    "Statement reached its timeout of {seconds} second(s) and was canceled."
                );
                Err(Error::new(Code::TIMED_OUT, message))
            }
            _ => Ok(()),
        })
    }

    pub fn time_left(&self) -> Option<Duration> {
        let limits = self.scopes().filter_map(|scope| scope.limit);
        limits.map(|(start, limit)| limit.saturating_sub(start.elapsed())).min()
    }

    fn scopes(&self) -> impl Iterator<Item = &Scope> {
        iter::successors(Some(&*self.0), |scope| Some(&*scope.outer.as_ref()?.0))
    }
}
