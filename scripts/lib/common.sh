# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The cache, messages, locks and resumable steps that every script shares.

set -euo pipefail
shopt -s inherit_errexit

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${PAGEINIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pageinit}
mkdir -p "$CACHE"
CACHE=$(cd "$CACHE" && pwd -P)
TREE=$CACHE/tree
export TOP TREE PAGEINIT_CACHE=$CACHE

# digest: a short name for standard input.
digest() { sha256sum | cut -c1-12; }

# An installed copy is read-only, so what it builds goes into the cache.
BUILD=$TOP/build
[ ! -e "$TOP/installed" ] || BUILD=$CACHE/installed/$(digest <<<"$TOP")
export BUILD

say() { printf 'pageinit: %s\n' "$*" >&2; }

die() {
	say "$*"
	exit 125
}

# refuse MESSAGE: like die, when the request is at fault.
refuse() {
	say "$*"
	exit 2
}

# locked NAME COMMAND...: runs COMMAND while no other process holds NAME.
locked() {
	local name=$1
	shift
	mkdir -p "$CACHE/locks"
	(
		if ! flock -n 9; then
			say "waiting for another set-up ($name)"
			flock 9
		fi
		"$@"
	) 9>"$CACHE/locks/$name"
}

# step STAMP COMMAND...: runs COMMAND unless it has run to its end before.
# COMMAND must cope with whatever an interrupted run of itself left behind.
step() {
	[ -e "$1" ] || locked "$(printf %s "${1#"$CACHE"/}" | tr / _)" run_step "$@"
}

run_step() {
	local stamp=$1
	shift
	[ ! -e "$stamp" ] || return 0
	"$@"
	mkdir -p "${stamp%/*}"
	touch "$stamp"
}

# refresh STAMP KEY COMMAND...: like step, but again whenever KEY changes.
refresh() {
	is_fresh "$1" "$2" || locked "$(digest <<<"$1")" run_refresh "$@"
}

is_fresh() { [ -e "$1" ] && [ "$(<"$1")" = "$2" ]; }

run_refresh() {
	local stamp=$1 key=$2
	shift 2
	if ! is_fresh "$stamp" "$key"; then
		mkdir -p "${stamp%/*}"
		rm -f "$stamp"
		"$@"
		echo "$key" >"$stamp"
	fi
}

# contents PATH...: a short name for the files at and under these paths.
contents() { find "$@" -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | digest; }

QUIET=''

# logged TITLE COMMAND...: runs COMMAND with its output in a log. Shows the
# latest line every ten seconds, and the end of the log if COMMAND fails.
# With QUIET set, it shows only a failure.
logged() {
	local title=$1 log ticker='' status=0
	shift
	mkdir -p "$CACHE/logs"
	log=$(mktemp "$CACHE/logs/XXXXXX.log")
	if [ -z "$QUIET" ]; then
		say "$title"
		tick "$log" "$BASHPID" >/dev/null 9>&- &
		ticker=$!
	fi
	"$@" >"$log" 2>&1 </dev/null || status=$?
	[ -z "$ticker" ] || kill "$ticker" 2>/dev/null || true
	if [ "$status" != 0 ]; then
		tail -n 30 "$log" >&2
		die "failed: $title (the whole log is $log)"
	fi
	rm -f "$log"
}

tick() {
	local start=$SECONDS
	while sleep 10 2>/dev/null && kill -0 "$2" 2>/dev/null; do
		printf '  %4d s  %.66s\n' $((SECONDS - start)) "$(tail -n 1 "$1")" >&2
	done
}

# The names that Debian, Kbuild and GNU give to an architecture.
debian_arch() { case $1 in x86_64) echo amd64 ;; arm64) echo arm64 ;; esac }
kbuild_arch() { case $1 in x86_64) echo x86 ;; arm64) echo arm64 ;; esac }
triplet() { case $1 in x86_64) echo x86_64-linux-gnu ;; arm64) echo aarch64-linux-gnu ;; esac }
host_arch() { case $(uname -m) in aarch64) echo arm64 ;; *) uname -m ;; esac }
