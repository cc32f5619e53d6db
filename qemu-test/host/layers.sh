# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash disable=SC2016
# The lint lets imports run only downwards.

# A kernel module and a crate, with everything that only looks like a fault.
clean_tree() {
	mkdir -p module/{low/c,high} user/src/upper
	printf '%s\n' '# A comment.' 'module | low middle high' 'user/src | lower upper' 'user/src/upper | a b' >.layers
	echo 'use kernel::prelude::*; mod low; use high::Top;' >pmu_notify.rs
	echo 'mod inner; use crate::{abi, common::ring::Ring};' >module/low/mod.rs
	echo 'use super::Thing; pub(crate) fn f() { super::super::low::g::<u8>() }' >module/low/inner.rs
	cat >module/middle.rs <<-'END'
		//! See [`crate::high`].
		use crate::low::{self, inner::{f as g, Kind::*},};
		use kernel::prelude::*;
		/* crate::high /* nested */ crate::high */
		fn f<'a>(x: &'a u8) { ('"', '{', "\" crate::high", r#"" crate::high "#); }
		mod tests {
		    use super::*;
		    fn g() { super::f() }
		}
	END
	echo 'use super::middle; use crate::low::Thing;' >module/high/mod.rs
	echo 'mod lower; mod upper; pub use lower::Error;' >user/src/lib.rs
	echo 'use crate::lower::Error;' >user/src/upper/a.rs
	echo 'use super::a::A;' >user/src/upper/b.rs
	touch module/low/c/shim.c user/src/{lower,upper/mod}.rs
}

# refused FILE TEXT REGEX: with that text added to the file, the lint fails with that message.
refused() {
	rm -rf module user
	clean_tree
	printf '%b\n' "$2" >>"$1"
	assert_status 1 "$TOP/scripts/layers"
	assert_match "$(<stdout)" "$3"
}

test_a_clean_tree_passes() {
	clean_tree
	assert "$TOP/scripts/layers"
}

test_each_kind_of_backward_import_fails() {
	local text
	for text in 'use crate::high::Top;' 'pub(crate) use crate::high as h;' 'use {core::mem, crate::high};' \
		'fn f() { crate::high::g::<u8>() }' 'macro_rules! m { () => { $crate::high::g() } }' \
		'use super::high;' 'fn f() -> self::super::high::Top {}' 'mod tests { use super::super::high; }'; do
		refused module/middle.rs "$text" '^module/middle.rs:10: middle uses crate::high.*, but high lies above it$'
	done
	refused module/middle.rs 'use crate::{\n low::{a, b},\n high::{\n c::{D},\n },\n};' ':13: middle uses crate::high::c::D'
	refused module/low/inner.rs 'use super::super::middle::f;' 'low uses crate::middle::f'
	refused module/low/mod.rs 'use super::middle;' 'low uses crate::middle'
	refused user/src/lower.rs 'use crate::upper::a;' 'lower uses crate::upper::a'
	refused user/src/upper/a.rs 'use super::b::B;' 'a uses crate::upper::b::B'
}

test_a_path_through_the_root_fails() {
	refused user/src/upper/a.rs 'use crate::Error;' 'crate::Error goes through the root of user/src'
	refused user/src/lower.rs 'fn f() -> super::Error {}' 'crate::Error goes through the root'
	refused module/middle.rs 'use crate as root;' 'crate goes through the root'
}

test_a_glob_of_our_own_code_fails() {
	refused module/middle.rs 'use crate::low::*;' 'crate::low::\* is a glob'
	refused module/middle.rs 'use low::{inner::*};' 'low::inner::\* is a glob'
	refused module/low/inner.rs 'use super::*;' 'super::\* is a glob'
	refused module/low/mod.rs 'pub(crate) use inner::*;' 'inner::\* is a glob'
	refused pmu_notify.rs 'use low::*;' 'low::\* is a glob'
	refused user/src/lib.rs 'pub use upper::*;' 'upper::\* is a glob'
}

test_a_line_names_just_its_folders_modules() {
	refused module/extra.rs '' 'module has the module extra, which its line lacks'
	refused .layers 'module/low | inner gone' 'module/low has no module gone'
	refused .layers 'module/low | inner inner' 'names a module twice'
	refused .layers 'module/low inner' 'is not .FOLDER'
}
