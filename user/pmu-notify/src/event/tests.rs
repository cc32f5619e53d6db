// SPDX-License-Identifier: MIT OR Apache-2.0

//! The parser, on made-up machines. The numbers are those of `linux/perf_event.h`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{env, fs, process};

use proptest::prelude::*;

use super::machine::Machine;
use super::{generic, groups, parse, Encoding, Event};
use crate::abi;
use crate::error::{Error, ErrorKind};

/// Files under `bus/event_source/devices`, as `path=content`.
const PLAIN: &str = "cpu/type=4 cpu/format/event=config:0-7,32-35 cpu/format/umask=config:8-15 \
    cpu/format/inv=config:23 cpu/format/ldlat=config1:0-15 cpu/events/slots=event=0x00,umask=0x4 \
    cpu/events/slots.scale=1 cpu/events/mem-loads=event=0xcd,umask=1,ldlat=? \
    uncore_imc/type=12 uncore_imc/cpumask=0 software/type=1";

const HYBRID: &str = "cpu_core/type=4 cpu_core/cpus=0-7 cpu_core/format/event=config:0-7 \
    cpu_core/events/slots=event=0x4 cpu_core/events/mem-stores=event=0xcd \
    cpu_atom/type=10 cpu_atom/cpus=8-15 cpu_atom/format/event=config:0-7 \
    cpu_atom/events/mem-stores=event=0xd0 uncore_imc/type=12 uncore_imc/cpumask=0";

const ARM: &str = "armv8_pmuv3_0/type=8 armv8_pmuv3_0/cpus=0-3 \
    armv8_pmuv3_0/format/event=config:0-15 armv8_pmuv3_0/events/inst_retired=event=0x0008";

struct Sys(PathBuf);

impl Sys {
    fn new(devices: &str) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let name = format!("sys-{}-{}", process::id(), NEXT.fetch_add(1, Relaxed));
        let sys = Self(env::temp_dir().join(name));
        for file in devices.split(' ') {
            let (path, content) = file.split_once('=').unwrap();
            sys.write(&format!("bus/event_source/devices/{path}"), content);
        }
        sys.write("kernel/tracing/events/sched/sched_switch/id", "321");
        sys.write("kernel/tracing/events/sched/enable", "0");
        sys
    }

    fn write(&self, path: &str, content: &str) {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{content}\n")).unwrap();
    }

    fn parse(&self, name: &str) -> Result<Event, Error> {
        parse::event(&Machine::at(self.0.clone()), name)
    }

    /// The names in each group, with spaces between the groups; or the error.
    fn groups(&self, list: &str) -> Result<String, String> {
        let groups = groups::parse(&Machine::at(self.0.clone()), list);
        let names = |group: &Vec<Event>| Vec::from_iter(group.iter().map(Event::name)).join("+");
        let groups = groups.map_err(|error| error.to_string())?;
        Ok(Vec::from_iter(groups.iter().map(names)).join(" "))
    }

    /// The type and config on each kind of core.
    fn numbers(&self, name: &str) -> Vec<(u32, u64)> {
        let event = self.parse(name).unwrap();
        let encodings = event.encodings().iter();
        encodings.map(|e| (e.type_, e.config)).collect()
    }

    fn one(&self, name: &str) -> Encoding {
        let [encoding] = self.parse(name).unwrap().encodings().try_into().unwrap();
        encoding
    }

    #[track_caller]
    fn refuses(&self, name: &str, words: &str) {
        let error = self.parse(name).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnknownEvent);
        assert!(error.to_string().contains(words), "{name}: {error}");
    }
}

impl Drop for Sys {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

thread_local! {
    static SYS: Sys = Sys::new(PLAIN);
}

#[test]
fn groups_mix_with_events_and_share_their_modifiers() {
    let sys = Sys::new(PLAIN);
    for (list, expected) in [
        ("{cycles,faults}", "cycles+page-faults"),
        ("{cycles}:u", "cycles:u"),
        (
            "cs, { cycles , slots }:u ,{r1,r2}:k,r3",
            "context-switches cycles:u+slots:u r1:k+r2:k r3",
        ),
        ("{cycles:kp,r1}:up", "cycles:ukpp+r1:up"),
        ("{cycles,r1}:uD", "cycles:u+r1:u"),
        ("mine{cycles,r1}", "cycles+r1"),
        (
            "{cpu/event=1,umask=2/,cpu/event=3,inv/k}:u,cpu/event=4,inv/",
            "cpu/event=1,umask=2/u+cpu/event=3,inv/uk cpu/event=4,inv/",
        ),
        (
            "{mem:0x10/8:w,sched:sched_switch}:k,r1",
            "mem:0x10/8:w:k+sched:sched_switch:k r1",
        ),
    ] {
        assert_eq!(sys.groups(list).as_deref(), Ok(expected), "{list}");
    }
}

#[test]
fn a_group_that_cannot_be_honoured_is_refused() {
    let sys = Sys::new(PLAIN);
    for (list, words) in [
        ("{cycles,r1", "no closing brace"),
        ("cycles,r1}", "no opening brace"),
        ("{cycles}}", "only :MODIFIERS"),
        ("{cycles}u", "only :MODIFIERS"),
        ("{cycles}{r1}", "only :MODIFIERS"),
        ("{cycles,{r1,r2}}", "inside another"),
        ("cycles:u{r1}", "comma"),
        ("{}", "needs 1 to"),
        ("{cycles,}", "needs 1 to"),
        ("{cycles,r1}:z", "not a list of modifiers"),
        ("{cycles:pp,r1}:pp", "up to three p"),
        ("{cycles,r1}:S", "perf record"),
        ("{cycles:uS,r1}", "perf record"),
        ("{cycles,r1}:W", "never multiplexed"),
    ] {
        let error = sys.groups(list).unwrap_err();
        assert!(error.contains(words), "{list}: {error}");
    }
    sys.refuses("{cycles,r1}", "name one event");
}

#[test]
fn a_group_is_for_the_same_kinds_of_core() {
    let sys = Sys::new(HYBRID);
    for list in [
        "{cycles,mem-stores,faults}",
        "{cpu_core/cycles/,slots,faults}",
        "cpu_core/cycles/,cpu_atom/cycles/",
    ] {
        assert!(sys.groups(list).is_ok(), "{list}");
    }
    for list in ["{cpu_core/cycles/,cpu_atom/cycles/}", "{cs,slots,cycles}"] {
        let error = sys.groups(list).unwrap_err();
        assert!(error.contains("same kinds of core"), "{list}: {error}");
    }
}

#[test]
fn each_form_of_name_has_perfs_numbers() {
    let sys = Sys::new(PLAIN);
    for (name, type_, config) in [
        ("cycles:u", 0, 0),
        ("ref-cycles", 0, 9),
        ("faults", 1, 2),
        ("cgroup-switches", 1, 11),
        ("dTLB-load-misses", 3, 0x1_0003),
        ("L1-icache-prefetches", 3, 0x201),
        ("branch-misses", 0, 5),
        ("branch-load-misses", 3, 0x1_0005),
        ("r01c2", 4, 0x1c2),
        ("cpu/event=0x3c,umask=0/", 4, 0x3c),
        ("cpu/event=0x1c2,umask=3,inv/k", 4, 0x1_0080_03c2),
        ("cpu/slots/", 4, 0x400),
        ("slots:u", 4, 0x400),
        ("cpu/cycles/", 0, 0),
        ("sched:sched_switch", 2, 321),
    ] {
        assert_eq!(sys.numbers(name), [(type_, config)], "{name}");
    }
    assert_eq!(sys.one("cpu/mem-loads,ldlat=30/").config1, 30);
    let watch = sys.one("mem:0x1000/8:w:u");
    assert_eq!((watch.type_, watch.bp_type), (5, 2));
    assert_eq!((watch.config1, watch.config2), (0x1000, 8));
    assert!(watch.exclude_kernel);
}

#[test]
fn modifiers_choose_the_modes() {
    let sys = Sys::new(PLAIN);
    let excluded = |name| {
        let e = sys.one(name);
        (e.exclude_user, e.exclude_kernel, e.exclude_hv)
    };
    assert_eq!(excluded("cycles"), (false, false, false));
    assert_eq!(excluded("cycles:u"), (false, true, true));
    assert_eq!(excluded("cycles:k"), (true, false, true));
    assert_eq!(excluded("cpu/slots/uk"), (false, false, true));
    assert_eq!(sys.one("cycles:upp").precise_ip, 2);
    assert!(sys.one("cycles:H").exclude_guest && sys.one("cycles:G").exclude_host);
}

#[test]
fn a_bad_name_is_refused_with_its_cause_or_a_suggestion() {
    let sys = Sys::new(PLAIN);
    sys.refuses("cylces:u", "did you mean cycles?");
    sys.refuses("dtlb-load-mises", "did you mean dTLB-load-misses?");
    sys.refuses("sched:sched_swich", "did you mean sched:sched_switch?");
    sys.refuses("cpu/evnt=1/", "did you mean event?");
    sys.refuses("nothing-like-any-event", "pmu-notify list");
    sys.refuses("cycles:x", "not a list of modifiers");
    sys.refuses("cycles:pppp", "up to three p");
    sys.refuses("cpu/umask=0x100/", "it has 8 bits");
    sys.refuses("cpu/event=0x10000000000000000/", "not a 64-bit number");
    sys.refuses("cpu/mem-loads/", "ldlat=N");
    sys.refuses("cpu/event=1", "two slashes");
    sys.refuses("gpu/event=1/", "use cpu");
    sys.refuses("sched:enable", "no event is called");
    sys.refuses("..:..", "no event is called");
    sys.refuses("", "1 to 512");
    sys.refuses(&"x".repeat(513), "1 to 512");
    fs::remove_dir_all(sys.0.join("kernel")).unwrap();
    sys.refuses("sched:sched_switch", "mount tracefs");
}

#[test]
fn a_hybrid_cpu_gets_an_event_for_each_kind_of_core() {
    let sys = Sys::new(HYBRID);
    let (atom, core) = (10 << 32, 4 << 32);
    assert_eq!(sys.numbers("instructions"), [(0, atom | 1), (0, core | 1)]);
    assert_eq!(sys.numbers("LLC-loads"), [(3, atom | 2), (3, core | 2)]);
    assert_eq!(sys.numbers("r3c"), [(10, 0x3c), (4, 0x3c)]);
    assert_eq!(sys.numbers("mem-stores"), [(10, 0xd0), (4, 0xcd)]);
    assert_eq!(sys.numbers("cpu_atom/cycles/"), [(0, atom)]);
    assert_eq!(sys.numbers("page-faults"), [(1, 2)]);
    let user = sys.parse("cycles:u").unwrap();
    assert!(user.encodings().iter().all(|e| e.exclude_kernel));
    sys.refuses("cpu/event=1/", "use cpu_atom or cpu_core");
}

#[test]
fn an_event_is_counted_on_the_kinds_of_core_that_have_it() {
    let sys = Sys::new(HYBRID);
    assert_eq!(sys.numbers("slots"), [(4, 4)]);
    assert_eq!(sys.parse("slots:u").unwrap().missing_from(), ["cpu_atom"]);
    assert!(sys
        .parse("cpu_core/slots/")
        .unwrap()
        .missing_from()
        .is_empty());

    let machine = Machine::at(sys.0.clone());
    let whole = sys.parse("L1-dcache-load-misses").unwrap();
    let narrow = whole.clone().without(&machine, |e| e.config >> 32 == 10);
    assert_eq!(narrow.encodings(), &whole.encodings()[1..]);
    assert_eq!(narrow.user_only().missing_from(), ["cpu_atom"]);
    assert_eq!(whole.clone().without(&machine, |_| true), whole);
}

/// The precision and the exclusions with which a PMU takes an event, if `refusal` lets it.
fn settled(
    name: &str,
    refusal: impl Fn(&abi::pmu_notify_event) -> Option<abi::pmu_notify_reason>,
) -> Option<(u32, u32)> {
    let event = parsed(name).unwrap();
    let mut counter = event.counters(1000).next().unwrap();
    while let Some(reason) = refusal(&counter) {
        event.fall_back(&mut counter, reason).then_some(())?;
    }
    Some((counter.precise_ip, counter.exclude))
}

#[test]
fn capital_p_is_the_most_precise_that_works() {
    let up_to = |most| {
        move |counter: &abi::pmu_notify_event| {
            (counter.precise_ip > most).then_some(abi::PMU_NOTIFY_REASON_PRECISE)
        }
    };
    for most in 0..=3 {
        assert_eq!(settled("cycles:P", up_to(most)), Some((most, 0)));
    }
    assert_eq!(settled("cycles:p", up_to(3)), Some((1, 0)));
    assert_eq!(settled("cycles:pp", up_to(1)), None);
    assert_eq!(settled("cycles:ppP", up_to(1)), None);
}

#[test]
fn guests_are_left_out_only_where_the_pmu_demands_it() {
    const GUEST: u32 = abi::PMU_NOTIFY_EXCLUDE_GUEST;
    let unless = |fine: bool| (!fine).then_some(abi::PMU_NOTIFY_REASON_EVENT);
    let mediated = |counter: &abi::pmu_notify_event| unless(counter.exclude & GUEST != 0);
    assert_eq!(settled("cycles", mediated), Some((0, GUEST)));
    assert_eq!(settled("cycles:G", mediated), None);
    assert_eq!(
        settled("cycles", |it| unless(it.exclude == 0)),
        Some((0, 0))
    );
    assert_eq!(settled("cycles", |_| unless(false)), None);
}

#[test]
fn the_only_core_pmu_answers_to_cpu() {
    let sys = Sys::new(ARM);
    assert_eq!(sys.numbers("cpu/event=0x11/"), [(8, 0x11)]);
    assert_eq!(sys.numbers("INST_RETIRED"), [(8, 8)]);
    assert_eq!(sys.numbers("cycles"), [(0, 0)]);
}

/// A name that `PLAIN` knows.
fn stems() -> impl Strategy<Value = String> {
    prop_oneof![
        prop::sample::select(generic::names().collect::<Vec<_>>()),
        any::<u64>().prop_map(|config| format!("r{config:x}")),
        (0..4096, 0..256).prop_map(|(e, u)| format!("cpu/event={e:#x},umask={u}/")),
        (any::<u64>(), "r|w|rw|x").prop_map(|(at, access)| format!("mem:{at:#x}/8:{access}")),
        "slots|cpu/slots/|sched:sched_switch",
    ]
}

/// One with modifiers that mean the same in either letter case.
fn names() -> impl Strategy<Value = String> {
    (stems(), "(:[ukGI]{1,3})?").prop_map(|(stem, modifiers)| stem + &modifiers)
}

fn parsed(name: &str) -> Result<Event, Error> {
    SYS.with(|sys| sys.parse(name))
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_printed_name_parses_to_the_same_event(
        stem in stems(),
        modifiers in "(:[ukGI]{1,3}p{0,3}P?)?",
    ) {
        let event = parsed(&(stem + &modifiers)).unwrap();
        prop_assert_eq!(parsed(event.name()).unwrap(), event);
    }

    #[test]
    fn letter_case_makes_no_difference(name in names(), upper in any::<u64>()) {
        let recase = |(at, letter): (usize, char)| match (upper >> (at % 64)) & 1 {
            0 => letter.to_ascii_lowercase(),
            _ => letter.to_ascii_uppercase(),
        };
        let other: String = name.chars().enumerate().map(recase).collect();
        prop_assert_eq!(parsed(&other).unwrap(), parsed(&name).unwrap());
    }

    #[test]
    fn a_list_splits_into_its_names(names in prop::collection::vec(names(), 1..6)) {
        let list = names.join(",");
        prop_assert_eq!(parse::split_list(&list), names);
    }

    #[test]
    fn braces_change_no_event(names in prop::collection::vec(names(), 1..6)) {
        let grouped = SYS.with(|sys| sys.groups(&format!("{{{}}}", names.join(","))));
        let plain = SYS.with(|sys| sys.groups(&names.join(",")));
        prop_assert_eq!(grouped.unwrap(), plain.unwrap().replace(' ', "+"));
    }

    #[test]
    fn any_list_gives_groups_or_a_remedy(list in "(cs|cpu|r1|[{}/:, uSé]){0,12}") {
        match SYS.with(|sys| groups::parse(&Machine::at(sys.0.clone()), &list)) {
            Ok(groups) => prop_assert!(groups.iter().all(|group| !group.is_empty())),
            Err(error) => prop_assert!(error.remedy().is_some()),
        }
    }

    #[test]
    fn a_term_lands_in_its_bits_or_is_refused(event in 0..8192u64, umask in 0..512u64) {
        let got = parsed(&format!("cpu/event={event},umask={umask:#x}/"));
        let config = (event & 0xff) | ((event >> 8) << 32) | (umask << 8);
        let expected = (event < 4096 && umask < 256).then_some(config);
        prop_assert_eq!(got.ok().map(|event| event.encodings()[0].config), expected);
    }

    #[test]
    fn a_stray_letter_gets_the_right_suggestion(
        name in prop::sample::select(generic::names().collect::<Vec<_>>()),
        at in any::<prop::sample::Index>(),
    ) {
        let mut typo = name.clone();
        typo.insert(at.index(name.len() + 1), 'z');
        let error = parsed(&typo).unwrap_err();
        prop_assert_eq!(error.remedy().unwrap(), format!("did you mean {name}?"));
    }

    #[test]
    fn any_text_gives_an_event_or_a_remedy(
        text in "(cpu|mem|r|0x|event|sched|slots|config|[/:,=?.\\- ukp0-9]|\\PC|\0){0,12}",
    ) {
        for name in parse::split_list(&text) {
            match parsed(name) {
                Ok(event) => prop_assert_eq!(parsed(event.name()).unwrap(), event),
                Err(error) => prop_assert!(error.remedy().is_some()),
            }
        }
    }
}
