// SPDX-License-Identifier: MIT OR Apache-2.0

//! The timer of `-I`.

use super::session::TICK;
use std::time::Duration;

/// Says when an interval has ended. Times are a session's `elapsed`.
///
/// Intervals end at multiples of their length, so lateness does not add up.
pub struct Interval {
    length: Duration,
    due: Duration,
}

impl Interval {
    /// With no length, no interval ever ends.
    pub fn new(length: Option<Duration>) -> Self {
        let length = length.unwrap_or(Duration::MAX);
        Interval {
            length,
            due: length,
        }
    }

    /// How long the session may wait.
    pub fn patience(&self, now: Duration) -> Duration {
        self.due.saturating_sub(now).min(TICK)
    }

    /// Whether an interval has ended since the last call. Several that have count as one.
    pub fn has_ended(&mut self, now: Duration) -> bool {
        let ended = now >= self.due;
        if ended {
            let late = (now.as_nanos() % self.length.as_nanos()) as u64;
            self.due = now + self.length - Duration::from_nanos(late);
        }
        ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_keep_to_their_grid() {
        let ms = Duration::from_millis;
        let mut interval = Interval::new(Some(ms(100)));
        let ended = [99, 130, 199, 200, 570, 599].map(|now| interval.has_ended(ms(now)));
        assert_eq!(ended, [false, true, false, true, true, false]);
        assert_eq!(interval.patience(ms(580)), ms(20));
        assert_eq!(interval.patience(ms(601)), ms(0));

        let mut never = Interval::new(None);
        assert!(!never.has_ended(ms(u64::MAX)));
        assert_eq!(never.patience(ms(5)), TICK);
    }
}
