# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash disable=SC2016,SC2153
# The ways to install. They go with the machine "debian", and use its clean root.

# Leaves the programs in build/, from the objects of the guests' own build.
start() {
	grep -qx debian <<<"$MACHINES" || skip "this goes with MACHINE=debian"
	. "$TOP/scripts/lib.sh"
	load_machine debian
	here=$TOP/qemu-test/host/install
	kernel=$("$SCRIPTS/kernel-debian" debian)
	release=$(<"$kernel/release")
	"$SCRIPTS/sysroot" "$GUEST_ARCH"
	project programs
}

project() {
	local vars
	mapfile -t vars < <(cargo_variables)
	(lock "$BUILD/cargo-$GUEST_ARCH" && in_root "${vars[@]}" make -sC "$TOP" BUILDDIR="$PWD/build" "$@")
}

# Installers replace the files under /usr and never write into them, so links will do.
copy_clean_root() {
	root=$PWD/root
	trap 'as_root rm -rf --one-file-system "$root"' EXIT
	mkdir "$root"
	as_root cp -al "$kernel/root/usr" "$root"
	as_root find "$kernel/root" -mindepth 1 -maxdepth 1 ! -name usr -exec cp -at "$root" {} +
	# A kernel's image package does this. Without it DKMS runs no depmod.
	inside depmod "$release"
}

copy_source() {
	mkdir source
	tar -cC "$TOP" --exclude=target Makefile Kbuild pmu_notify.rs module common include user examples scripts packaging |
		tar -xC source
}

inside() { in_root --root --other "$root" DEBIAN_FRONTEND=noninteractive "$@"; }

# What is named after the project in the root, but for the metadata and logs.
traces() {
	inside find /etc /opt /usr /var/lib/dkms -iname '*pmu[-_]notify*' -print -prune
}

# Boots what the root has installed, and runs install/guest.sh there.
run_installed() {
	as_root cp "$here"/{program.c,gather} "$root/tmp"
	inside sh -ec 'cd /tmp; cc -Wall -Werror -o program program.c $(pkg-config --cflags --libs pmu_notify)'
	mkdir -p stage/{system,bin,lib}
	inside /tmp/gather "$release" | tar -xC stage/system
	cp "$here"/{guest,recipes}.sh "$TOP/qemu-test/lib/test.sh" stage/lib
	cp "$SYSROOT/usr/bin/jq" stage/bin
	TIMEOUT=600 "$SCRIPTS/boot" "$(guest)" "$PWD/stage" sh /lib/guest.sh "$release"
}

# The same kernel has a PMU on debian-pmu, but only those who ask for it wait for its emulator.
guest() { grep -x debian-pmu <<<"$MACHINES" || echo debian; }

test_debian_packages() {
	start
	project deb
	copy_clean_root
	assert_eq "$(traces)" ''
	as_root cp build/*.deb "$root/tmp"
	inside sh -ec 'apt-get install -y /tmp/*.deb'
	assert_match "$(inside dkms status)" "^pmu_notify/.*, ${release//+/.}, x86_64: installed"
	for file in man/man1/pmu-notify.1.gz man/man3/pmu_notify_register.3.gz bash-completion/completions/pmu-notify; do
		assert test -s "$root/usr/share/$file"
	done
	run_installed

	inside apt-get purge -y pmu-notify pmu-notify-dkms libpmu-notify1 libpmu-notify-dev
	assert_eq "$(traces)" ''
	assert test ! -e "$root/var/cache/pmu_notify"
}

# As after "make all": the root has no cargo, and must not need it.
test_make_install() {
	start
	copy_clean_root
	copy_source
	PARTS=module "$SCRIPTS/modules" debian source
	mv build source
	as_root mv source "$root/tmp"
	inside make -C /tmp/source install
	run_installed

	inside make -C /tmp/source uninstall
	assert_eq "$(traces)" ''
	assert_status 1 grep pmu_notify "$root/usr/lib/modules/$release/modules.dep"
}

# Some need the module's exports, and some the Rust metadata that Debian's headers lack.
test_the_manual_builds_each_example_module() {
	local kbuild name
	start
	copy_clean_root
	copy_source
	as_root mv source "$root/tmp"
	in_source() { inside "KDIR=/lib/modules/$release/build" PMU_NOTIFY_METADATA=/var/cache/pmu_notify env -C /tmp/source "$@"; }
	in_source make
	sed -n '/^## Examples/,$ s/^    //p' "$TOP/docs/kernel.md" >commands
	for kbuild in "$TOP"/examples/*/Kbuild; do
		name=$(basename "${kbuild%/*}")
		in_source sh -ec "$(sed "s|/marked\b|/$name|" commands)"
		assert test -s "$root/tmp/$name/$name.ko"
	done
}

test_prefix_and_destdir() {
	start
	prefix='/opt/R&D tools'
	place=(DESTDIR="$PWD/a stage" PREFIX="$prefix")
	assert_status 2 project install "${place[@]}" MODULE=yes
	assert_match "$(<stderr)" 'MODULE must be ko, dkms or none'
	assert_status 2 project install DESTDIR="$PWD/a stage" PREFIX=relative MODULE=none
	assert_status 2 project uninstall "${place[@]}"
	assert test ! -e 'a stage'

	install -D /dev/null "a stage$prefix/share/pmu_notify/mine"
	project install "${place[@]}" MODULE=dkms
	assert test -e 'a stage/etc/udev/rules.d/60-pmu_notify.rules'
	assert test -e 'a stage'/usr/src/pmu_notify-*/dkms.conf
	assert_match "$(in_root "a stage$prefix/bin/pmu-notify" --version)" '^pmu-notify [0-9]'
	eval "set -- $(in_root PKG_CONFIG_PATH="a stage$prefix/lib/pkgconfig" pkg-config --cflags --libs --static pmu_notify)"
	assert_eq "$1 $2" "-I$prefix/include -L$prefix/lib"
	in_root cc -o program "$here/program.c" -I"a stage$prefix/include" "a stage$prefix/lib/libpmu_notify.a" "${@:4}"

	project uninstall "${place[@]}"
	assert_eq "$(find 'a stage' ! -type d)" "a stage$prefix/share/pmu_notify/mine"
}

# The debug profile reuses the dependencies that "cargo test" has built.
test_cargo_takes_it_from_git() {
	grep -qx debian <<<"$MACHINES" || skip "this goes with MACHINE=debian"
	need git
	mkdir repository
	tar -cC "$TOP" --exclude=target --exclude=./.git --exclude=./build . | tar -xC repository
	git -C repository init -q
	git -C repository add -A
	git -C repository -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm Test
	url=file://$PWD/repository
	. "$TOP/scripts/lib.sh"
	trap 'rm -rf "$CACHE"/cargo/git/*/repository-*' EXIT

	in_root cargo install --debug --locked --root installed --git "$url" pmu-notify-cli
	assert_match "$(in_root installed/bin/pmu-notify --version)" '^pmu-notify [0-9]'

	in_root cargo new --vcs none client
	cd client || exit
	in_root cargo add --git "$url" pmu-notify
	cp "$TOP/qemu-test/host/install/program.rs" src/main.rs
	in_root cargo install --debug --path . --root ../installed
	cd .. || exit

	PARTS=module "$SCRIPTS/modules" debian stage/modules
	mkdir stage/{bin,lib}
	in_root llvm-strip -o stage/bin/pmu-notify installed/bin/pmu-notify
	cp installed/bin/client stage/bin/program
	cp "$TOP"/qemu-test/{host/install/recipes.sh,lib/test.sh} stage/lib
	TOOLS=1 TIMEOUT=600 "$SCRIPTS/boot" "$(guest)" "$PWD/stage" \
		sh -euc '. /lib/test.sh; . /lib/recipes.sh; try_recipes env program'
}
