# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash disable=SC2016
# The harness relays what a guest did, and turns red when it should.

here=$TOP/qemu-test/host
machine=${MACHINES%%$'\n'*}

vm() { PARTS=module "$TOP/scripts/vm" --machine "$machine" "$@"; }

# provoke STATUS FAULT [OPTION]...
provoke() {
	assert_status "$1" vm --add "$here/faulty" "${@:3}" -- insmod faulty.ko "fault=$2"
	[[ $1 == 0 ]] || assert_match "$(<stderr)" "faulty: $2"
}

test_relays_output_status_and_files() {
	head -c 300000 /dev/urandom >"some bytes"
	assert_status 42 vm --add "some bytes" --out back -- \
		sh -c 'cat "some bytes"; cp some* /out; echo "$1" >/dev/stderr; sleep 999 & exit 42' - "it's \$x"
	assert cmp stdout "some bytes"
	assert cmp "back/some bytes" "some bytes"
	assert_eq "$(tail -n 1 stderr)" "it's \$x"
}

test_refuses_bad_arguments() {
	assert_status 2 vm --machine vax
	assert_match "$(<stderr)" "no machine 'vax'.*arm64"
	assert_status 2 vm --cpus 0
	assert_status 2 vm --add nothing.c
	assert_status 2 env FILTER='(' "$TOP/scripts/test"
	assert_status 2 env FILTER=no-such-test "$TOP/scripts/test"
}

test_refuses_a_boot_that_the_machine_cannot_give() {
	assert_status 2 vm --machine arm64 --boot x-pmu-counters=2 -- true
	assert_match "$(<stderr)" 'needs the emulated x86 PMU'
	assert_status 2 vm --machine riscv64 --boot possible_cpus=100 -- true
	assert_match "$(<stderr)" 'only the x86 kernels'
	assert_status 2 env BOOT=possible_cpus=256 "$TOP/scripts/boot" x86_64 stage true
	assert_match "$(<stderr)" 'from 1 to 255'
}

test_kvm_refuses_another_architecture() {
	[[ $(uname -m) == riscv64 ]] && machine=arm64 || machine=riscv64
	assert_status 2 vm --kvm -- true
	assert_match "$(<stderr)" "KVM cannot run the $machine machine"
}

test_kvm_refuses_a_host_without_it() {
	[[ ! -e /dev/kvm ]] || skip "this host has KVM"
	assert_status 2 "$TOP/scripts/vm" --kvm -- true
	assert_match "$(<stderr)" 'has no /dev/kvm'
	assert_status 2 env KVM=1 "$TOP/scripts/test"
	assert_match "$(<stderr)" 'has no /dev/kvm'
}

# A test that is renamed must not drop out of CI in silence.
test_each_word_of_the_subsets_names_a_test() {
	local word
	"$TOP/scripts/test-guest" arm64 --list >all
	while read -r word; do
		grep -qE "^$word" all || fail "no test starts with '$word'"
	done < <(grep -v '^#' "$TOP/qemu-test/subsets" | cut -d'|' -f3 | xargs -n1)
	assert_eq "$(SUBSET=1 "$TOP/scripts/test-guest" x86_64 --list)" "$(<all)"
	SUBSET=1 "$TOP/scripts/test-guest" arm64-6.12 --list >some
	assert_eq "$(grep ^regions/ some)" "$(grep ^regions/ all | grep -v ^regions/sweep)"
	assert_status 1 grep ^command/watch/ some
}

test_harmless_module_passes() { provoke 0 none; }

test_warning_fails() { provoke 125 warning; }

test_oops_fails() { provoke 125 oops; }

test_hang_fails() {
	[[ $machine != arm64-debug ]] || machine=arm64
	provoke 124 hang --cpus 2 --timeout 15
}

test_leak_fails() {
	machine=arm64-debug
	grep -qx $machine <<<"$MACHINES" || skip "only MACHINE=$machine can find leaks"
	provoke 125 leak
	assert_match "$(<stderr)" 'unreferenced object .*size 2048'
}

# What "make test NATIVE=1" runs, in another folder and without the guest's variables.
test_runner_works_natively() {
	printf '%s\n' 'test_device() { assert test -c /dev/pmu_notify; }' 'test_alone_x() { false; }' >n.sh
	assert_status 0 vm --add n.sh -- sh -ec 'mkdir -p s/bin s/lib s/tests; install n.sh s/tests
		mv /bin/run-tests /bin/run-shell-test /bin/supervise s/bin
		mv /lib/kernel-errors /lib/test.sh s/lib
		env -i PATH=/bin NATIVE=1 s/bin/run-tests "plain alone"'
	assert_match "$(<stdout)" '^ok   n/device$'
	assert_match "$(<stdout)" '^skip n/alone_x: '
}

test_runner_gives_each_verdict() {
	printf '%s\n' 'test_passes() { assert_near 9 10 1; }' 'test_stops() { false; true; }' \
		'test_fails_near() { assert_near "" 0 1; }' >script.sh
	chmod +x script.sh
	assert_status 125 vm --add "$here/faulty" --add "$here/verdicts.c" --add script.sh -- \
		sh -c 'cp verdicts script.sh /tests; run-tests plain; echo "status $?"'
	assert_eq "$(grep -E '^(ok|FAIL|skip|status) ' stdout | sed 's/after .*/after/')" "$(
		cat <<-END
			ok   script/passes
			FAIL script/stops: exit status 1
			FAIL script/fails_near: exit status 1
			ok   verdicts/passes
			skip verdicts/skips: for 2 reasons
			FAIL verdicts/fails_check: exit status 1
			FAIL verdicts/fails_equal: exit status 1
			FAIL verdicts/fails_near: exit status 1
			FAIL verdicts/crashes: killed by signal 6
			FAIL verdicts/hangs: timed out after
			FAIL verdicts/warns: the kernel reported an error
			ok   verdicts/passes_afterwards
			status 1
		END
	)"
}
