// SPDX-License-Identifier: MIT OR Apache-2.0

//! The flags of perf's `stat`, `record` and `report` that we do not take.

/// Some flags, and what to do instead. A flag that we do take is never looked up.
type Rows = &'static [(&'static str, &'static str)];

pub const COMMANDS: [(&str, Rows); 3] = [("stat", STAT), ("record", RECORD), ("report", REPORT)];

/// A flag that takes no value in perf, and is another name for one of ours that does.
pub struct Clash {
    pub command: &'static str,
    pub flag: &'static str,
    pub ours: &'static str,
}

pub const CLASHES: [Clash; 2] = [
    Clash {
        command: "record",
        flag: "--period",
        ours: "--count",
    },
    Clash {
        command: "report",
        flag: "-n",
        ours: "--top",
    },
];

const KERNEL_MODE: &str = "put :k after the events, as in -e '{cycles,instructions}:k'";
const USER_MODE: &str = "put :u after the events, as in -e '{cycles,instructions}:u'";
const VENDOR_NAMES: &str = "give libpfm4's names to -e";
const NO_INHERIT: &str = "a process is measured with its children; -t measures one thread alone";
const DELAY: &str = "start the program yourself, and give its id to -p when it is time";
const VERBOSE: &str = "errors always name their cause, and 'pmu-notify doctor' checks the machine";
const QUIET: &str = "messages go to standard error, so add 2>/dev/null";

#[rustfmt::skip]
const STAT: Rows = &[
    ("-j --json-output", "use --json, whose keys differ"),
    ("--all-kernel", KERNEL_MODE),
    ("--all-user", USER_MODE),
    ("--pfm-events", VENDOR_NAMES),
    ("-i --no-inherit", NO_INHERIT),
    ("-D --delay", DELAY),
    ("-v --verbose", VERBOSE),
    ("--quiet", "add >/dev/null, and save the result with -o"),
    ("--no-merge", "use -A for each CPU; for each kind of core name its PMU, as in cpu_core/cycles/"),
    ("--hybrid-merge", "leave it out: the kinds of core are always added up"),
    ("--cputype --pmu-filter", "name the PMU in each event, as in cpu_core/cycles/"),
    ("--scale", "leave it out: counts are never multiplexed, and so never scaled"),
    ("-B --big-num", "leave it out: tables always have commas, and -x and --json never do"),
    ("--table", "use --json, whose \"values\" has the count of each run"),
    ("-n --null", "use -e task-clock, which takes no counter"),
    ("-S --sync --pre --post", "run that in your shell, before or after"),
    ("--append --log-fd", "the counts go to standard output, so redirect that, as with >>FILE"),
    ("--interval-count", "use -I with --timeout, as in -I 1s --timeout 10s"),
    ("--interval-clear", "leave it out: -I prints one table that grows"),
    ("--summary --no-csv-summary", "leave it out: totals follow the intervals, except with -x"),
    ("--hide-zero-events", "name only the events that you want with -e, or filter the lines of -x"),
    ("--per-socket --per-die --per-cluster --per-cache --per-core --per-node --percore-show-thread",
     "use -A for a line for each CPU, or -C for the sum of some"),
    ("--per-thread", "use -t for one thread, or perf stat itself for a line for each"),
    ("-M --metrics --metric-only --metric-no-group --metric-no-merge --metric-no-threshold",
     "instructions per cycle and miss rates appear when their events are counted, as with -d; \
      for other metrics use perf stat itself"),
    ("--affinity --bpf-counters --bpf-attr-map", "leave it out: the module reads the counters"),
    ("-T --transaction --filter -b --bpf-prog -G --cgroup --for-each-cgroup --topdown --td-level \
      --record-tpebs --tpebs-mode --smi-cost --control --iostat",
     "nothing takes its place, so use perf stat itself"),
];

#[rustfmt::skip]
const RECORD: Rows = &[
    ("--all-kernel", KERNEL_MODE),
    ("--all-user", USER_MODE),
    ("--pfm-events", VENDOR_NAMES),
    ("-i --no-inherit", NO_INHERIT),
    ("-D --delay", DELAY),
    ("-v --verbose", VERBOSE),
    ("-q --quiet", QUIET),
    ("-m --mmap-pages", "use --buffer-size, in bytes"),
    ("--strict-freq", "periods are fixed, so give -c"),
    ("-P --period", "leave it out: periods are fixed, and the file has each event's"),
    ("-T --timestamp --sample-cpu --sample-identifier",
     "leave it out: every sample has its time, its CPU and its event"),
    ("-k --clockid", "leave it out: times are always of CLOCK_MONOTONIC"),
    ("--kernel-callchains --user-callchains", "use -g; with :u events it records user stacks alone"),
    ("-r --realtime", "leave it out: record raises its own priority, if it may"),
    ("--no-buffering --mmap-flush", "use 'pmu-notify watch' to see each sample at once"),
    ("-n --no-samples -s --stat --running-time", "use 'pmu-notify stat' for counts, with -t for a thread's"),
    ("--per-thread", "use -t for one thread"),
    ("-u --uid", "use -p for one process, or -a for all"),
    ("-N --no-buildid-cache -B --no-buildid --buildid-all --buildid-mmap",
     "leave it out: mappings always carry their build IDs, and no cache is written"),
    ("--no-bpf-event", "leave it out: BPF programs are not followed"),
    ("--vmlinux --kcore", "keep a copy of /proc/kallsyms, and give it to report's --kallsyms"),
    ("--timestamp-filename", "put the date in the name that you give to -o"),
    ("--max-size", "limit the run with --timeout, or the file with 'ulimit -f'"),
    ("-z --compression-level", "compress the file afterwards"),
    ("--aio --affinity --threads", "one thread writes the file; if samples are lost, raise --buffer-size or -c"),
    ("--filter --exclude-perf --setup-filter --latency -R --raw-samples --tail-synthesize --overwrite \
      --phys-data --data-page-size --code-page-size --sample-mem-info --data-mmap -W --weight \
      --transaction -G --cgroup --all-cgroups --namespaces -b --branch-any -j --branch-filter \
      -I --intr-regs --user-regs -S --snapshot --aux-sample --proc-map-timeout --switch-events \
      --timestamp-boundary --switch-output --switch-output-event --switch-max-files --dry-run \
      --num-thread-synthesize --synth --control --debuginfod --off-cpu --off-cpu-thresh",
     "nothing takes its place, so use perf record itself"),
];

#[rustfmt::skip]
const REPORT: Rows = &[
    ("-v --verbose", VERBOSE),
    ("-q --quiet", QUIET),
    ("-f --force", "leave it out: any file that you may read is read"),
    ("-n --show-nr-samples", "leave it out: the samples are always shown"),
    ("--children", "leave it out: with stacks, a function's share is shown with and without its callees"),
    ("-g --call-graph -G --inverted", "use --folded or --flame-graph for the stacks"),
    ("--inline", "leave it out: inlined functions are shown unless you give --no-inline"),
    ("--source", "use --annotate FUNCTION"),
    ("--tui --gtk", "use --flame-graph for a picture to explore, or perf report itself"),
    ("--stdio-color", "leave it out: the tables have no colour"),
    ("--percent-limit", "use --top for fewer rows"),
    ("-F --fields -t --field-separator -w --column-widths --pretty", "use --json, and lay out its fields as you like"),
    ("-k --vmlinux --ignore-vmlinux -m --modules",
     "the kernel's names come from /proc/kallsyms, from --kallsyms, or from --vmlinux"),
    ("-c --comms -S --symbols --symbol-filter -p --parent -x --exclude-other",
     "filter the lines of --folded, or use perf report itself"),
    ("--group --group-sort-idx", "each event has its own tables, and -e chooses one"),
    ("-D --dump-raw-trace --stats --tasks --mmaps -T --threads --header --header-only -I --show-info \
      --show-cpu-utilization --showcpuutilization --max-stack --ignore-callees -d --dsos --pid --tid \
      -C --cpu --socket-filter --parallelism --latency -U --hide-unresolved --symfs --asm-raw \
      -M --disassembler-style --prefix --prefix-strip --objdump --addr2line --addr2line-style \
      --unwind-style --full-source-path --demangle --demangle-kernel --show-total-period \
      -b --branch-stack --branch-history --stitch-lbr --total-cycles --mem-mode --samples --percentage \
      --percent-type --itrace --show-ref-call-graph --raw-trace -H --hierarchy --time --time-quantum \
      --ns --disable-order --skip-empty --switch-on --switch-off --show-on-off-events",
     "nothing takes its place, so use perf report itself, which reads these recordings"),
];
