# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# The examples of notification.

need_event() { perf stat -e "$1" true 2>&1 | grep -qE "^ *[1-9][0-9,]* +$1" || skip "this machine has no $1"; }

# Prints how many of the addresses in stdout lie in the loop, and how many there are.
calls_in_the_loop() {
	# shellcheck disable=SC2046
	set -- $(sed -n '1s/.* from \(.*\) to /\1 /p' stdout)
	sed 1d stdout | cut -d' ' -f1 | sort | uniq -c | {
		inside=0 all=0
		while read -r calls ip; do
			# A miss that also faults can skid into the kernel's entry, where no IP is known.
			[ "$ip" != 0 ] || [ "${SKID:-0}" = 0 ] || continue
			inside=$((inside + calls * (ip >= $1 && ip < $2))) all=$((all + calls))
		done
		echo "$inside $all"
	}
}

test_cache_misses_lie_in_the_loop_that_misses() {
	need_event dTLB-load-misses
	inside=0 all=0
	# An emulator's slow interrupts get the counter throttled, so one run may give few calls.
	for _ in $(seq 100); do
		assert_status 0 cache_misses dTLB-load-misses:u 100
		calls=$(calls_in_the_loop)
		inside=$((inside + ${calls% *})) all=$((all + ${calls#* }))
		[ $all -lt 100 ] || break
	done
	echo "$inside calls of $all lie in the loop"
	assert [ $all -ge 100 ]
	assert [ $((100 * inside)) -ge $((95 * all)) ]
}

test_cache_misses_is_called_for_each_page_fault() {
	assert_status 0 cache_misses page-faults:u 1
	calls=$(calls_in_the_loop)
	assert_eq "${calls% *}" "$(sed -n '1s/.* over \(.*\) pages.*/\1/p' stdout)"
}

test_cache_misses_explains_a_typo() {
	assert_status 1 cache_misses cache-mises
	assert_match "$(cat stderr)" 'did you mean cache-misses\?'
}

test_temperature_is_read_a_hundred_times() {
	need_icount
	assert_status 0 paced temperature
	assert_near "$(grep -c "^$(cat /sys/class/hwmon/*/temp1_input | head -n 1) at 0x" stdout)" 100 1
	assert [ ! -s stderr ]
}

test_interval_counts_a_closure() {
	assert_status 0 interval page-faults:u
	[ "${NATIVE-}" ] || assert_near "$(cut -d' ' -f1 stdout)" 257 3
	assert_match "$(cat stdout)" '^[1-9][0-9]* page-faults:u$'
}

test_poll_count_hears_of_each_hundred_faults() {
	assert_status 0 poll_count
	assert_eq "$(tail -n 2 stdout | xargs)" "passed 1000 page faults 10 overflows"
}

test_alarm_is_silent_in_steady_work_and_fires_on_a_burst() {
	need_icount
	assert_status 0 alarm
	assert_match "$(cat stdout)" '^steady: 0 alarms; [1-9][0-9]+ quiet'
	assert_match "$(cat stdout)" '^burst: [1-9]'
}

# profile EVENT COMMAND...
profile() {
	event=$1
	shift
	assert_status 0 env LD_PRELOAD=libpmu_notify_preload.so PMU_NOTIFY_EVENT="$event" "$@"
	cat stdout stderr
}

luajit_blames() {
	need luajit
	profile "$1" luajit -jp "$EXAMPLES/profile.lua"
	assert_match "$(head -n 1 stdout)" "^ *([6-9][0-9]|100)% +$2\$"
}

test_luajit_by_page_faults_blames_the_function_that_allocates() {
	luajit_blames page-faults:u allocate
}

test_luajit_by_cycles_blames_the_function_that_computes() {
	need_icount
	luajit_blames cycles:u compute
}

# A profile has five words of header, and then records: samples, depth, addresses.
gperftools_blames() {
	profile "$1" gperftools
	# shellcheck disable=SC2046
	set -- $(sed -n "s/^$2 //p" stdout)
	share=$(od -An -v -tu8 gperftools.prof | awk -v from=$(($1)) -v to=$(($2)) '
		{ for (i = 1; i <= NF; i++) word[n++] = $i }
		END {
			for (at = 5; word[at] > 0; at += 2 + word[at + 1]) {
				all += word[at]
				if (word[at + 2] >= from && word[at + 2] < to) inside += word[at]
			}
			print (all >= 20 ? int(100 * inside / all) : 0)
		}')
	assert [ "$share" -ge 90 ]
}

test_gperftools_by_page_faults_blames_the_function_that_allocates() {
	gperftools_blames page-faults:u allocate
}

test_gperftools_by_cycles_blames_the_function_that_computes() {
	need_icount
	gperftools_blames cycles:u compute
}

test_gperftools_with_a_timer_for_each_thread_does_the_same() {
	export CPUPROFILE_PER_THREAD_TIMERS=1
	for backend in module perf; do
		export PMU_NOTIFY_BACKEND=$backend
		gperftools_blames page-faults:u allocate
	done
}

test_preempt_shares_the_cpu_and_stops_the_guest_that_loops() {
	need_icount
	for backend in module perf; do
		assert_status 0 env PMU_NOTIFY_BACKEND=$backend preempt cycles:u
		assert_match "$(cat stdout)" '^\+< ended after [1-9] slices$'
		assert_match "$(cat stdout)" '^< ran out of fuel after 20 slices$'
		assert_match "$(cat stdout)" '^\+\+< ended after [1-9] slices$'
	done
}
