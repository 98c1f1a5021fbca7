# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The start of a script that runs at the top of the source: packaging, its tests and the benchmarks.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
umask 022

# A directory that is removed at exit.
make_scratch() {
	SCRATCH=$(mktemp -d "${TMPDIR:-/var/tmp}/pageinit.XXXXXX")
	trap 'rm -rf --one-file-system "$SCRATCH"' EXIT
}
