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

say() { printf 'pageinit: %s\n' "$*" >&2; }

die() {
	say "$*"
	exit 125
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

# logged TITLE COMMAND...: runs COMMAND with its output in a log. Shows the
# latest line every ten seconds, and the end of the log if COMMAND fails.
logged() {
	local title=$1 log ticker status=0
	shift
	mkdir -p "$CACHE/logs"
	log=$(mktemp "$CACHE/logs/XXXXXX.log")
	say "$title"
	tick "$log" "$BASHPID" >/dev/null 9>&- &
	ticker=$!
	"$@" >"$log" 2>&1 </dev/null || status=$?
	kill "$ticker" 2>/dev/null || true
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
