// SPDX-License-Identifier: MIT OR Apache-2.0

//! The histogram against a sorted list of the same values.

use pmu_notify_common::abi::pmu_notify_bucket as Bucket;
use pmu_notify_common::histogram::{merge, value_at, Histogram, BUCKETS, RANGE, WORDS};
use proptest::prelude::*;
use std::sync::atomic::AtomicU64;

/// Deals the values out to `cpus` histograms, and returns the merged buckets and sum.
fn gather(values: &[i64], cpus: usize) -> (Vec<Bucket>, i64) {
    let memory: Vec<_> = (0..WORDS * cpus).map(|_| AtomicU64::new(0)).collect();
    let parts: Vec<_> = memory.chunks(WORDS).filter_map(Histogram::new).collect();
    for (value, part) in values.iter().zip(parts.iter().cycle()) {
        part.record(*value);
    }
    let bucket = |i| parts.iter().filter_map(|h| h.bucket(i)).reduce(merge);
    let sum = parts.iter().map(|h| h.sum()).fold(0, i64::wrapping_add);
    ((0..BUCKETS).filter_map(bucket).collect(), sum)
}

/// Values of every magnitude, crowded enough to share buckets.
fn values() -> impl Strategy<Value = Vec<i64>> {
    let cluster = (any::<i64>(), 0..64u32).prop_flat_map(|(seed, shift)| {
        let centre = seed >> shift;
        let near = move |step: i64| centre.saturating_add((centre / 4096) * step + step % 3);
        prop::collection::vec((-100..100i64).prop_map(near), 1..40)
    });
    prop::collection::vec(cluster, 1..6).prop_map(|clusters| clusters.concat())
}

proptest! {
    #[test]
    fn a_constant_is_exact(seed: i64, shift in 0..64u32, passes in 1..20usize) {
        let value = seed >> shift;
        let (buckets, _) = gather(&vec![value; passes], 2);
        for rank in 0..passes as u64 {
            prop_assert_eq!(value_at(buckets.clone(), rank), Some(value));
        }
        prop_assert_eq!(value_at(buckets, passes as u64), None);
    }

    #[test]
    fn every_rank_is_within_one_percent(mut values in values(), cpus in 1..4usize) {
        let (buckets, _) = gather(&values, cpus);
        values.sort_unstable();
        for (rank, truth) in values.iter().enumerate().filter(|(_, v)| RANGE.contains(v)) {
            let estimate = value_at(buckets.iter().copied(), rank as u64).unwrap();
            prop_assert!(estimate.abs_diff(*truth) * 100 <= truth.unsigned_abs());
        }
    }

    #[test]
    fn buckets_partition_the_values(mut values in values(), cpus in 1..4usize) {
        let (buckets, sum) = gather(&values, cpus);
        prop_assert_eq!(sum, values.iter().copied().fold(0, i64::wrapping_add));
        values.sort_unstable();
        let mut rest = &values[..];
        for bucket in buckets {
            let (inside, after) = rest.split_at(bucket.passes as usize);
            prop_assert_eq!((bucket.min, bucket.max), (inside[0], inside[inside.len() - 1]));
            rest = after;
        }
        prop_assert!(rest.is_empty());
    }
}

#[test]
fn the_edges_of_every_power_of_two_are_kept() {
    let edges = (0..63).flat_map(|bit| [(1i64 << bit) - 1, 1 << bit]);
    for value in edges.flat_map(|v| [v, -v]).chain([i64::MIN, i64::MAX]) {
        let (buckets, _) = gather(&[value], 1);
        let seen: Vec<_> = buckets.iter().map(|b| (b.min, b.max, b.passes)).collect();
        assert_eq!(seen, [(value, value, 1)]);
    }
}
