# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# What the packaging scripts share. They run at the top of the source.

# shellcheck source=scripts/lib/top.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib/top.sh"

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
