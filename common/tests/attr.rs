// SPDX-License-Identifier: MIT OR Apache-2.0

//! The words of an attr, against what a C compiler makes of perf's own header.

use pmu_notify_common::abi::*;
use pmu_notify_common::attr::{for_counter, for_point, Attr, Options};
use std::{fs, path::Path, process::Command};

/// Each case is an attr, and the initialiser in C that must give the same bytes.
fn check(name: &str, cases: &[(Attr, String)]) {
    let attrs = cases
        .iter()
        .map(|(_, fields)| format!("{{ .size = PERF_ATTR_SIZE_VER8, .pinned = 1, {fields} }},"));
    let source = format!(
        "#include <linux/perf_event.h>\n#include <stdio.h>\n\
         struct perf_event_attr all[] = {{ {} }};\n\
         int main(void) {{ for (int i = 0; i < {}; i++) fwrite(all + i, PERF_ATTR_SIZE_VER8, 1, stdout); }}\n",
        attrs.collect::<String>(),
        cases.len()
    );
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let file = program.with_extension("c");
    fs::write(&file, source).unwrap();
    assert!(Command::new("cc")
        .arg(file)
        .arg("-o")
        .arg(&program)
        .status()
        .unwrap()
        .success());
    let bytes = Command::new(program).output().unwrap().stdout;
    assert_eq!(bytes.len(), cases.len() * size_of::<Attr>());
    for ((ours, fields), theirs) in cases.iter().zip(bytes.chunks(size_of::<Attr>())) {
        assert_eq!(
            ours.map(u64::to_le_bytes).as_flattened(),
            theirs,
            "{fields}"
        );
    }
}

type Change = fn(&mut pmu_notify_event, &mut Options);

#[test]
fn each_setting_of_a_counter_has_its_place() {
    let changes: [(Change, &str); 21] = [
        (|e, _| e.type_ = 4, ".type = 4"),
        (|e, _| e.config = 5, ".config = 5"),
        (|e, _| e.config1 = 6, ".config1 = 6"),
        (|e, _| e.config2 = 7, ".config2 = 7"),
        (|e, _| e.config3 = 8, ".config3 = 8"),
        (|e, _| e.period = 9, ".sample_period = 9"),
        (|e, _| e.bp_type = 2, ".bp_type = 2"),
        (|e, _| e.precise_ip = 3, ".precise_ip = 3"),
        (
            |e, _| e.exclude = PMU_NOTIFY_EXCLUDE_USER,
            ".exclude_user = 1",
        ),
        (
            |e, _| e.exclude = PMU_NOTIFY_EXCLUDE_KERNEL,
            ".exclude_kernel = 1",
        ),
        (|e, _| e.exclude = PMU_NOTIFY_EXCLUDE_HV, ".exclude_hv = 1"),
        (
            |e, _| e.exclude = PMU_NOTIFY_EXCLUDE_IDLE,
            ".exclude_idle = 1",
        ),
        (
            |e, _| e.exclude = PMU_NOTIFY_EXCLUDE_HOST,
            ".exclude_host = 1",
        ),
        (
            |e, _| e.exclude = PMU_NOTIFY_EXCLUDE_GUEST,
            ".exclude_guest = 1",
        ),
        (|_, o| o.enabled = true, ".disabled = 0"),
        (|_, o| o.enable_on_exec = true, ".enable_on_exec = 1"),
        (|_, o| o.remove_on_exec = true, ".remove_on_exec = 1"),
        (|_, o| o.addresses = true, ".sample_type = PERF_SAMPLE_ADDR"),
        (|_, o| o.user_stacks = true, ".exclude_callchain_user = 0"),
        (
            |_, o| o.threads = true,
            ".inherit = 1, .inherit_thread = 1, .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID",
        ),
        (
            |_, o| (o.threads, o.children) = (true, true),
            ".inherit = 1, .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID",
        ),
    ];
    let usual = ".disabled = 1, .wakeup_events = 1, .exclude_callchain_kernel = 1, .exclude_callchain_user = 1";
    let cases = changes.map(|(change, fields)| {
        let (mut event, mut options) = Default::default();
        change(&mut event, &mut options);
        (for_counter(&event, options), format!("{usual}, {fields}"))
    });
    check("counter", &cases);
}

#[test]
fn a_point_carries_its_region() {
    let fields = ".type = PERF_TYPE_TRACEPOINT, .config = 77, .sample_period = 1, \
                  .sample_type = PERF_SAMPLE_PERIOD, .sig_data = 5";
    check("point", &[(for_point(77, 5), fields.into())]);
}
