#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# signatures.sh OUTPUT COMPILER...: writes a line of Rust for each row of functions.h,
# which says whether the kernel declares the function so. Kbuild runs it.
#
# shellcheck disable=SC2154 # Kbuild exports srctree, objtree and SRCARCH.

set -eu
output=$1 here=${0%/*}
shift

rows=$("$1" -E -P -x c -include "$objtree/include/generated/autoconf.h" \
	'-DFUNCTION(ours, name, ...)=ours name' "$here/functions.h")
names=$(echo "$rows" | cut -d' ' -f2 | xargs | tr ' ' '|')

# No header declares the functions of these files. Without the source, BTF does.
set -- "$srctree/arch/$SRCARCH/mm/fault.c" "$srctree/drivers/dax/bus.c" "$srctree/mm/page_alloc.c" "$@"
if [ -e "$1" ]; then
	grep -hPzo "(?m)^\\w[\\w\\s*]*\\b($names)\\([^)]*\\)(?=\\s*\\{)" "$1" "$2" "$3" | tr '\n\0' ' \n'
else
	pfunct --format_path btf --prototypes "$objtree/vmlinux" | grep -E "\\b($names)\\("
fi | sed -E 's/\b(static|noinline|__weak)\b//g; s/;?$/;/' >"$output.h"
shift 3

errors=$(LC_ALL=C "$@" -DPRIVATE_DECLARATIONS="\"$output.h\"" -fsyntax-only "$here/signatures.c" 2>&1 || true)
echo "$rows" | grep . | nl -v0 | while read -r number ours name; do
	case $errors in *"matches:$ours:"*) matches=true ;; *) matches=false ;; esac
	echo "function!($ours, pageinit_$ours, c\"$name\", $matches, $number);"
done >"$output"
