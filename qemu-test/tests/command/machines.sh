# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2013,SC2016,SC3045 source=helpers.sh
# The command on machines with several kinds of core, few counters, strict settings or many modules.

. "$TESTS/command/helpers.sh"

PMUS=/sys/bus/event_source/devices

# Sets $pmu to the type of the PMU that counts cycles.
need_pmu() {
	have_cycles || skip "this machine has no PMU"
	pmu=$(cat $PMUS/cpu/type $PMUS/armv8*/type 2>/dev/null || true)
}

# kinds_of_core TYPE...: until the test ends, sysfs shows PMUs kind0, kind1 and so on.
kinds_of_core() {
	case $MACHINE in arm64*) ;; *) skip "only arm64's driver always lets a generic event name its PMU" ;; esac
	kind=0
	for type; do
		mkdir -p pmus/kind$kind
		echo "$type" >pmus/kind$kind/type
		echo 0 >pmus/kind$kind/cpus
		kind=$((kind + 1))
	done
	mount --bind pmus $PMUS
	trap 'umount $PMUS' EXIT
}

test_more_counters_than_a_monitor_has() {
	need_pmu
	kinds_of_core "$pmu" "$pmu" "$pmu" "$pmu"
	calls=$(printf 'syscalls:sys_enter_%s,' read close getpid getppid sync dup chdir kill pipe2 fsync umask getuid)
	assert_status 0 pmu-notify stat --json -e "page-faults:u,${calls}cycles:u,syscalls:sys_enter_write" -- \
		dd if=/dev/zero of=/dev/null count=25 status=none
	holds '.events | length == 15 and .["syscalls:sys_enter_write"].count == 25 and .["cycles:u"].count > 0'
	holds '.doubts == []'
}

test_an_event_that_one_kind_of_core_lacks() {
	need_pmu
	whole=$(perf_count cycles:u three-to-one 1)
	# The software PMU has no cycles.
	kinds_of_core 1 "$pmu"
	assert_status 0 pmu-notify stat --json -e cycles:u -- three-to-one 1
	holds '.events[] | .count > 0 and .problems == ["partial"]'
	[ "$ICOUNT" != 1 ] || assert_near "$(json '.events[].count')" "$whole" $((whole / 1000))
	assert_match "$(cat stderr)" 'no cycles:u on the cores of kind0'
	assert_status 0 pmu-notify record -e cycles:u -- three-to-one 1
	assert_status 0 pmu-notify report --json
	holds 'any(.doubts[]; .kind == "partial")'
	refused 'cannot count that event' stat -e node-prefetch-misses -- true
}

# BOOT: cpus=2 x-pmu-hybrid=on
test_alone_alder_lake() {
	# Linux's tables give this event to the big cores alone.
	assert_status 0 pmu-notify stat --json -e L1-dcache-load-misses,instructions:u -- taskset -c 0 true
	holds '[.events[].problems] == [["partial"], []] and [.doubts[].event] == ["L1-dcache-load-misses"]'
	assert_match "$(cat stderr)" 'no L1-dcache-load-misses on the cores of cpu_atom'
	refused 'cannot be a group' stat -e '{L1-dcache-load-misses,instructions}' -- true
	# The small cores have fewer counters, and -d must fit there too.
	assert_status 0 taskset -c 0 pmu-notify stat --json -a -A -ddd -- true
	holds 'any(.left_out[]; . == "no_free_counter") and all(.doubts[]; .kind == "partial")'
}

# BOOT: x-pmu-counters=2 x-pmu-fixed=1
test_alone_the_watchdog_holds_the_last_counter_of_cycles() {
	assert_status 0 hold_counters 1 pmu-notify stat --json -- true
	assert_match "$(cat stderr)" '^Leaving out cycles: .*nmi_watchdog'
	holds '.events | .instructions.count > 0 and (has("cycles") | not)'
	echo 0 >/proc/sys/kernel/nmi_watchdog
	assert_status 0 hold_counters 1 pmu-notify stat --json -- true
	holds '.events.cycles.count > 0'
}

# hold_counters COUNT COMMAND...: runs it while so many counters of cycles are taken on every CPU.
hold_counters() {
	held=$(printf 'cycles:D,%.0s' $(seq "$1"))
	shift
	perf stat -a -o /dev/null -e "${held%,}" -- "$@"
}

test_defaults_that_do_not_fit_are_left_out() {
	need_icount
	# Takes one counter after another, until the defaults no longer fit.
	for taken in $(seq 16); do
		hold_counters "$taken" pmu-notify stat --json -- true >stdout 2>stderr || fail "$(cat stderr)"
		[ ! -s stderr ] || break
	done
	assert_match "$(cat stderr)" '^Leaving out [a-z, -]+: no counter is free'
	holds '(.events.cycles // .events.instructions).count > 0 and .events["page-faults"].count > 0'
	holds '.doubts == []'
	for event in $(sed 's/^Leaving out //; s/:.*//; s/,//g' stderr); do
		holds ".events | has(\"$event\") | not"
	done

	assert_status 0 hold_counters 16 pmu-notify record --json -- true
	holds '.events[0].name == "cpu-clock"'
	hold_counters 16 pmu-notify stat -e cycles -- true 2>stderr || true
	assert_match "$(cat stderr)" 'no free counter'
}

test_the_most_precise_event_is_whatever_works() {
	need_pmu
	assert_status 0 pmu-notify record --json -e cycles:uP -c 100k -- three-to-one 1
	holds '.events[0] | .name == "cycles:uP" and .count > 0'
}

test_a_pmu_that_cannot_count_guests() {
	need_pmu
	insmod "$MODULES/toy_pmu.ko" host_only=1
	trap 'rmmod toy_pmu' EXIT
	assert_status 0 pmu-notify stat --json -e toy_precise/config=1/,cycles -- true
	holds '.events | keys == ["cycles", "toy_precise/config=1/H"] and all(.count > 0)'
	refused 'cannot count that event' stat -e toy_precise/config=1/G -- true
}

test_a_guests_samples_are_not_the_hosts() {
	insmod "$MODULES/toy_pmu.ko"
	trap 'rmmod toy_pmu' EXIT
	assert_status 0 pmu-notify record -e cpu-clock -c 1M -g -- run-guest 50000
	assert_status 0 pmu-notify report --json
	holds '.events[0].functions[0] | .name == "[guest]" and .samples >= 10'
	assert_status 0 pmu-notify watch --json -e cpu-clock -c 1M -- run-guest 50000
	jq -s . stdout >all
	holds 'map(select(.guest)) | length >= 10 and all(.ip == null)' all
}

test_only_perfmon() {
	[ "$(cat /proc/sys/kernel/perf_event_paranoid)" -le 2 ] || skip "perf_event_paranoid is above 2"
	# The buffers shrink to fit.
	assert_status 0 sh -c 'ulimit -l 512; exec only-perfmon pmu-notify record --json -e page-faults:u -- fault-pages 100'
	holds '.events[0].samples > 100'
}

test_alone_debians_paranoia_is_named() {
	echo 3 >/proc/sys/kernel/perf_event_paranoid
	! only-perfmon perf stat -e page-faults true 2>/dev/null || skip "this kernel lacks Debian's level 3"
	assert_status 0 only-perfmon pmu-notify stat -e page-faults -- true
	assert_status 2 only-perfmon pmu-notify record -e page-faults -- touch ran
	assert_match "$(cat stderr)" 'kernel.perf_event_paranoid is 3'
	assert test ! -e ran
}

test_alone_modules_do_not_overlap() {
	insmod "$MODULES/subject.ko"
	# Each module seems to have 16 MiB more of data, which lies apart from its text.
	mkdir proc
	mount -t proc proc proc
	inflate='awk "{ \$2 += 16777216; print }" proc/modules >modules'
	sh -c "$inflate"
	mount --bind modules /proc/modules
	assert_status 0 pmu-notify record -g -e kmem:kmalloc -- sh -c "
		sleep 1.5; insmod $MODULES/client.ko; $inflate; pmu-notify stat -e page-faults -- true"
	umount /proc/modules proc
	perf script --show-mmap-events |
		sed -n 's/.*MMAP2 -1.0: .0x\([0-9a-f]*\)(0x\([0-9a-f]*\)).* \([^ ]*\)$/\1 \2 \3/p' | sort >ranges
	cat /proc/modules ranges
	assert_eq "$(grep -c . ranges)" $(($(grep -c . /proc/modules) + 1))
	perf script -F ip,sym,dso | grep '^[[:space:]]*ffff' >frames
	assert_match "$(cat frames)" 'pmu_notify.* \(.*pmu_notify.*\)$'
	assert_eq "$(grep 'pmu_notify.* (' frames | grep -v '(.*pmu_notify.*)$')" ""
	end=0
	while read -r start size name; do
		# The shell's numbers are signed, so the top digits go.
		start=$((0x${start#ff}))
		[ $start -ge $end ] || fail "$name starts inside the one before"
		end=$((start + 0x$size))
	done <ranges
}
