#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# programs.sh [SCAN_OPTION...]: what overcommit saves and costs for short-lived processes, Python
# and gcc, on the clock icount. Their root is the build tree, as an EROFS image that stays in build/.

# shellcheck source=benchmarks/lib.sh
. "$(dirname "$0")/lib.sh"

image=build/programs.erofs
if [ ! -e $image ]; then
	tree=$(scripts/guest kernel x86_64 stock | sed -n s/^tree=//p)
	scripts/in-userland mkfs.erofs --quiet -b 4096 -E noinline_data $image.new "$tree"
	truncate -s %2M $image.new
	mv $image.new $image
fi

options=(--accel icount --memory 256M --append init_on_alloc=0 --max-ram 512K "$@")

# measure TITLE COMMAND...
measure() {
	echo "== $1"
	build/pageinit scan "${options[@]}" --image $image -- "${@:2}" </dev/null
}

# shellcheck disable=SC2016 # The image's shell expands it.
measure '200 short-lived processes' sh -ec 'for _ in $(seq 50); do /usr/bin/true; date; ls /; cat /proc/version; done'
measure 'Python starts, and imports six modules' \
	python3 -c 'import argparse, logging, pathlib, random, re, subprocess'
measure 'gcc compiles and links a small program' sh -ec '
	printf "#include <stdio.h>\nint main(void) { return puts(\"hello\") < 0; }\n" >/tmp/hello.c
	gcc -O2 -o /tmp/hello /tmp/hello.c'
