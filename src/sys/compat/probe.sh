#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# probe.sh DIR COMPILER...: finds out what this kernel has. Kbuild runs it. It writes into DIR:
#
#   features_generated.h, .cfg   HAS_NAME for C and has_name for Rust, for each feature
#   functions_generated.h        for each function of functions.h, the row that matches, or its first
#   functions_generated.rs       whether it does
#
# shellcheck disable=SC2154 # Kbuild exports srctree, objtree and SRCARCH.

set -eu
output=$1 here=${0%/*}
shift

rows=$("$1" -E -P -x c -include "$objtree/include/generated/autoconf.h" \
	'-DFUNCTION(ours, name, ...)=__LINE__ ours name __VA_ARGS__' "$here/functions.h" | grep .)
names=$(echo "$rows" | cut -d' ' -f3 | xargs | tr ' ' '|')

# No header declares the functions of these files. Without the source, BTF does.
if [ -e "$srctree/mm/page_alloc.c" ]; then
	(cd "$srctree" && cat "arch/$SRCARCH/mm/fault.c" drivers/dax/bus.c drivers/dax/device.c mm/page_alloc.c) |
		grep -Pzo "(?m)^\\w[\\w\\s*]*\\b($names)\\([^)]*\\)(?=\\s*\\{)" | tr '\n\0' ' \n'
else
	pfunct --format_path btf --prototypes "$objtree/vmlinux" | grep -E "\\b($names)\\("
fi | sed -E 's/\b(static|noinline|__weak)\b//g; s/;?$/;/' >"$output/declarations.h"

errors=$(LC_ALL=C "$@" -DPRIVATE_DECLARATIONS="\"$output/declarations.h\"" -fsyntax-only "$here/features.c" 2>&1 || true)

# says FEATURE FILE REGEX: for what no declaration shows. A tree without that source is a current one.
says() { [ ! -e "$srctree/$2" ] || ! grep -qE "$3" "$srctree/$2" || echo "$1"; }

# in_crate FEATURE FILE REGEX
in_crate() { [ -e "$srctree/rust/kernel/lib.rs" ] && ! grep -qsE "$3" "$srctree/rust/$2" || echo "$1"; }

features=$(
	echo "$errors" | grep -oP 'has:\K\w+(?=:)' | sort -u
	says early_head mm/mm_init.c 'pfn == head_pfn \+ 1'
	grep -q 'CONFIG_DEV_DAX 1' "$objtree/include/generated/autoconf.h" ||
		says loadable_device_dax drivers/dax/device.c '^\w.* dax_pgoff_to_phys\('
	in_crate kunit_tests kernel/prelude.rs kunit_tests
	in_crate pin_init_crate Makefile pin_init
	in_crate transmute kernel/lib.rs 'mod transmute'
	in_crate try_lock kernel/sync/lock.rs 'fn try_lock'
	in_crate user_pointer kernel/uaccess.rs 'struct UserPtr'
	in_crate vector_methods kernel/alloc/kvec.rs 'fn retain'
)
echo "$features" | sed 's/.*/#define HAS_\U& 1/' >"$output/features_generated.h"
echo "$features" | sed 's/^/--cfg=has_/' >"$output/features_generated.cfg"

echo "$rows" | awk -v output="$output" -v matches=" $(echo "$errors" | grep -oP 'row:\K\d+' | xargs) " '
	!($2 in row) { order[count++] = $2 }
	!($2 in row) || (index(matches, " " $1 " ") && !($2 in is_checked)) { row[$2] = $0 }
	index(matches, " " $1 " ") { is_checked[$2] }
	END {
		for (number = 0; number < count; number++) {
			$0 = row[order[number]]
			ours = $2; name = $3; $1 = $2 = $3 = ""
			printf "FUNCTION(%s, %s, %s)\n", ours, name, $0 >(output "/functions_generated.h")
			printf "function!(%s, pageinit_%s, c\"%s\", %s, %d);\n", ours, ours, name,
				ours in is_checked ? "true" : "false", number >(output "/functions_generated.rs")
		}
	}'
