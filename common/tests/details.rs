// SPDX-License-Identifier: MIT OR Apache-2.0

//! The table of keys against a list, and the dearest items against a sort.

use pmu_notify_common::dearest::{rank, read, Dearest};
use pmu_notify_common::keys::{slots_for, Keys};
use proptest::{collection::vec, prelude::*};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{array, thread};

type Rows<const N: usize> = Vec<[AtomicU64; N]>;

fn zeros<const N: usize>(rows: usize) -> Rows<N> {
    Vec::from_iter((0..rows).map(|_| array::from_fn(|_| AtomicU64::new(0))))
}

fn table(room: usize) -> Keys<Rows<1>, Rows<2>, 2> {
    Keys::new(zeros(slots_for(room)), zeros(room))
}

proptest! {
    #[test]
    fn keys_are_numbered_as_they_come(room in 1..20usize, keys in vec([0..5u64, 0..5u64], 0..60)) {
        let (table, mut list) = (table(room), Vec::new());
        for key in keys {
            if !list.contains(&key) && list.len() < room {
                list.push(key);
            }
            prop_assert_eq!(table.number(key), list.iter().position(|it| *it == key));
        }
        prop_assert!(table.iter().eq(list.into_iter().enumerate()));
        table.clear();
        prop_assert_eq!(table.iter().count(), 0);
    }

    #[test]
    fn the_greatest_values_are_kept(room in 1..8usize, mut values in vec(-20..20i64, 0..40)) {
        let (floor, entries) = (AtomicU64::new(0), zeros::<3>(room));
        let list = Dearest { floor: &floor, entries: &entries };
        for value in values.iter().filter(|value| rank(**value) > floor.load(Relaxed)) {
            list.offer(rank(*value), |item| item[0].store(*value as u64, Relaxed));
        }
        let mut kept = Vec::from_iter(entries.iter().filter_map(|entry| {
            let mut item = [0];
            read(entry, &mut item).map(|_| item[0] as i64)
        }));
        kept.sort();
        values.sort();
        prop_assert_eq!(&kept, &values[values.len().saturating_sub(room)..]);
    }
}

#[test]
fn racing_threads_agree_on_each_keys_number() {
    const KEYS: u64 = 20_000;
    // The loser of a race uses a number up.
    let table = table(2 * KEYS as usize);
    let all = || Vec::from_iter((0..KEYS).map(|key| table.number([key, 0]).unwrap()));
    thread::scope(|scope| {
        let other = scope.spawn(all);
        assert_eq!(all(), other.join().unwrap());
    });
    assert_eq!(table.iter().count() as u64, KEYS);
}
