# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# What the packaging scripts share. They run at the top of the source.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
umask 022

# shellcheck disable=SC2034 # The scripts that load this file read it.
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

# source_files [PATH...]: the project's files, each ended by a NUL.
source_files() {
	if [ -e .git ] && command -v git >/dev/null; then
		git -c safe.directory="$PWD" ls-files -z -- "$@"
	else
		find "${@:-.}" \( -name build -o -name target -o -name .git \) -prune -o \
			! -type d ! -name pageinit.ko ! -name rust-project.json -print0 | sed -z 's,^\./,,' | sort -z
	fi
}

# copy_source DIR [PATH...]
copy_source() {
	mkdir -p "$1"
	source_files "${@:2}" | tar -c --null -T - --mode=go+rX,go-w | tar -x -C "$1" --no-same-owner
}

# A directory that is removed at exit.
make_scratch() {
	SCRATCH=$(mktemp -d "${TMPDIR:-/var/tmp}/pageinit.XXXXXX")
	trap 'rm -rf --one-file-system "$SCRATCH"' EXIT
}

# check TITLE COMMAND...: one test. The first failure ends the script.
check() {
	if "${@:2}"; then
		echo "ok: $1"
	else
		echo "FAILED: $1"
		exit 1
	fi
}
