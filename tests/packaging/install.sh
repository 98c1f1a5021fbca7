#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Installs from a clone and from the tarball, deletes the source, and measures
# with what is left.

# shellcheck source=tests/packaging/lib.sh
. "$(dirname "$0")/lib.sh"

make_scratch
# The two builds share their dependencies.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$SCRATCH/cargo}
unset MAKEFLAGS PAGEINIT_ROOT PAGEINIT_MODULE

measures() {
	(cd / && "$1/bin/pageinit" bench --accel tcg --size 1G --rounds 2 --timeout 10m --json) >"$SCRATCH/result" &&
		grep -q '"verify": *"pass"' "$SCRATCH/result"
}

is_empty() { [ -z "$(find "$1" ! -type d)" ]; }

# try KIND SOURCE
try() {
	local prefix=$SCRATCH/$1-prefix
	check "$1: installs" make -s -C "$2" install PREFIX="$prefix"
	rm -rf "$2"
	touch "$SCRATCH/before"
	check "$1: measures without its source" measures "$prefix"
	check "$1: leaves the prefix alone" test -z "$(find "$prefix" -newer "$SCRATCH/before")"
	check "$1: has a man page" grep -q '^\.TH' "$prefix/share/man/man1/pageinit.1"
	check "$1: has completions" grep -q rebind "$prefix/share/bash-completion/completions/pageinit"
	check "$1: uninstalls" make -s uninstall PREFIX="$prefix"
	check "$1: nothing is left" is_empty "$prefix"
	rm -rf "${PAGEINIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pageinit}/installed/$(
		sha256sum <<<"$prefix/share/pageinit" | cut -c1-12
	)"
}

git clone -q . "$SCRATCH/clone"
tar -xf "$SCRATCH/clone/$("$SCRATCH/clone/packaging/dist.sh")" -C "$SCRATCH"
try clone "$SCRATCH/clone"
try tarball "$SCRATCH/pageinit-$VERSION"
