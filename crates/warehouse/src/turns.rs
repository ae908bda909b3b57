//! Warehouses that compete take turns at the whole machine, each for a time that follows its size.
//!
//! ```text
//! |-- X-Small --|----------------- Medium -----------------|-- X-Small --|--- ...
//! |------------------------ one round ---------------------|
//! ```
//!
//! A warehouse competes only while its work keeps asking for a turn, so one that is alone, or whose
//! rival waits for a client or a disk, never rests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_base::{ObjectId, Pace};
use parking_lot::Mutex;

const ROUND: Duration = Duration::from_millis(100);
/// Work this young neither rests nor makes other work rest. Most refreshes end before.
const GRACE: Duration = Duration::from_millis(50);

/// Times count from `began`.
#[derive(Debug)]
pub struct Turns {
    began: Instant,
    rivals: Mutex<BTreeMap<ObjectId, Rival>>,
}

#[derive(Debug)]
struct Rival {
    weight: u32,
    competes_until: Duration,
}

impl Default for Turns {
    fn default() -> Self {
        Self { began: Instant::now(), rivals: Mutex::default() }
    }
}

impl Turns {
    pub fn pace(self: &Arc<Self>, warehouse: ObjectId, weight: u32) -> impl Pace + use<> {
        Runner { turns: self.clone(), warehouse, weight, began: Instant::now() }
    }

    fn delay(&self, warehouse: ObjectId, weight: u32, now: Duration) -> Duration {
        let mut rivals = self.rivals.lock();
        rivals.retain(|&id, rival| id != warehouse && rival.competes_until > now);
        let before: u32 = rivals.range(..warehouse).map(|(_, rival)| rival.weight).sum();
        let all = weight + rivals.values().map(|rival| rival.weight).sum::<u32>();
        let into_round = Duration::from_nanos((now.as_nanos() % ROUND.as_nanos()) as u64);
        let [start, end] = [before, before + weight].map(|weights| ROUND * weights / all);
        let delay = if into_round < end {
            start.saturating_sub(into_round)
        } else {
            ROUND - into_round + start
        };
        rivals.insert(warehouse, Rival { weight, competes_until: now + delay + GRACE });
        delay
    }
}

#[derive(Debug)]
struct Runner {
    turns: Arc<Turns>,
    warehouse: ObjectId,
    weight: u32,
    began: Instant,
}

impl Pace for Runner {
    fn delay(&self) -> Duration {
        if self.began.elapsed() < GRACE {
            return Duration::ZERO;
        }
        self.turns.delay(self.warehouse, self.weight, self.turns.began.elapsed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps of a millisecond that each warehouse takes in ten seconds, or until it has `wanted`.
    fn steps(weights_and_wanted: &[(u32, u32)]) -> Vec<u32> {
        let (turns, step) = (Turns::default(), Duration::from_millis(1));
        let mut workers = vec![(Duration::ZERO, 0); weights_and_wanted.len()];
        for now in (0..10_000).map(|millis| step * millis) {
            for ((next, done), (&(weight, wanted), id)) in
                workers.iter_mut().zip(weights_and_wanted.iter().zip(0..))
            {
                if *next <= now && *done < wanted {
                    (*next, *done) =
                        (now + turns.delay(ObjectId(id), weight, now) + step, *done + 1);
                }
            }
        }
        workers.into_iter().map(|(_, done)| (done + 250) / 500 * 500).collect()
    }

    #[test]
    fn rivals_share_the_machine_by_size_and_one_alone_has_all_of_it() {
        assert_eq!(steps(&[(1, u32::MAX)]), [10_000]);
        assert_eq!(steps(&[(1, u32::MAX), (4, u32::MAX)]), [2000, 8000]);
        assert_eq!(steps(&[(2, u32::MAX), (1, u32::MAX), (1, u32::MAX)]), [5000, 2500, 2500]);
        assert_eq!(steps(&[(1, u32::MAX), (4, 1000)]), [9000, 1000]);
    }
}
