//! The delay after failed attempts to sign in. It is by name, whether or not a user has that name,
//! and never locks anybody out for longer than [`LONGEST_DELAY`] after the last attempt.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(8);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(900);
const MOST_NAMES: usize = 100_000;

#[derive(Default)]
pub struct Throttle(HashMap<String, Failures>);

struct Failures {
    count: u32,
    last_attempt: Instant,
}

impl Throttle {
    /// Lets an attempt go ahead, or says how long it must wait.
    pub fn admit(&mut self, name: &str, now: Instant) -> Result<(), Duration> {
        let Some(Failures { count, last_attempt }) = self.0.get_mut(name) else { return Ok(()) };
        let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(*count - 1)).min(LONGEST_DELAY);
        match delay.saturating_sub(now.duration_since(*last_attempt)) {
            Duration::ZERO => {
                *last_attempt = now;
                Ok(())
            }
            wait => Err(wait),
        }
    }

    pub fn succeeded(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn failed(&mut self, name: &str, now: Instant) {
        if self.0.len() >= MOST_NAMES {
            self.0.retain(|_, it| {
                it.count > 1 && now.duration_since(it.last_attempt) < FORGOTTEN_AFTER
            });
        }
        let earlier =
            self.0.get(name).filter(|it| now.duration_since(it.last_attempt) < FORGOTTEN_AFTER);
        let count = earlier.map_or(0, |it| it.count).saturating_add(1);
        self.0.insert(name.to_owned(), Failures { count, last_attempt: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_a_limit_and_ends_with_a_success() {
        let (mut throttle, mut now) = (Throttle::default(), Instant::now());
        for millis in [250, 500, 1000, 2000, 4000, 8000, 8000] {
            throttle.failed("ana", now);
            assert_eq!(throttle.admit("ana", now), Err(Duration::from_millis(millis)));
            assert_eq!(throttle.admit("bo", now), Ok(()));
            now += Duration::from_millis(millis);
            assert_eq!(throttle.admit("ana", now), Ok(()));
            assert!(
                throttle.admit("ana", now).is_err(),
                "attempts side by side do not get past it"
            );
        }
        throttle.succeeded("ana");
        assert_eq!(throttle.admit("ana", now), Ok(()));
    }
}
