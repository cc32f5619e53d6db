# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# What pmu-notify between says of a name that it cannot measure.

. "$TESTS/command/helpers.sh"

# advised REGEX POINT...
advised() {
	advice=$1
	shift
	refused "$advice" between "$@" -e page-faults -- fault-pages 1
}

test_a_typo_gets_a_suggestion() {
	advised 'did you mean vfs_read\?' vfs_raed
	advised 'did you mean vfs_write\?' vfs_read vfs_wirte
	advised 'did you mean sched:sched_switch\?' vfs_read sched:sched_swich
	insmod "$MODULES/subject.ko"
	trap 'rmmod subject' EXIT
	advised 'did you mean outer\?' outter
	advised 'did you mean subject:subject_recurse\?' subject:subject_recures
}

test_each_mistake_has_its_own_message() {
	advised 'a tracepoint is only one point.*irq:softirq_entry irq:softirq_exit' irq:softirq_entry
	advised 'write it as sched:sched_switch' vfs_read sched_switch
	advised 'pattern' 'vfs_*' vfs_write
	advised 'write /bin/fault-pages:FUNCTION' /bin/fault-pages
	advised 'fault_pages.* in user space.*/fault-pages:fault_pages' fault_pages
	advised 'malloc.* in user space' malloc
}

test_events_that_are_probes_are_told_what_to_write() {
	events=/sys/kernel/tracing/kprobe_events
	[ -w $events ] || skip "this kernel has no kprobe_events"
	printf 'p:my/in vfs_read\nr:my/out vfs_read\np:my/next vfs_write\n' >>$events
	trap 'echo -:my/ >>$events' EXIT
	advised 'is a kprobe.*write vfs_read alone' my:in my:out
	advised 'write the places themselves: vfs_read vfs_write$' my:in my:next
}

test_a_marker_does_not_hide_a_function_in_silence() {
	insmod "$MODULES/namesake.ko"
	trap 'rmmod namesake' EXIT
	between read_zero -e page-faults --json -- sh -c "$(reads 7)"
	holds '.regions[0].passes == 0'
	assert_match "$(cat stderr)" 'both a marked region and a function.*--function'
	between read_zero --function -e page-faults --json -- sh -c "$(reads 7)"
	holds '.regions[0].passes == 7'
	assert_eq "$(cat stderr)" ""
	between namesake:read_zero -e page-faults -a -- true
	assert_eq "$(cat stderr)" ""
}
