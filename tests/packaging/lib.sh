# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# What the tests of the packages share.

# shellcheck source=packaging/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../packaging/lib.sh"

# check TITLE COMMAND...: one test. The first failure ends the script.
check() {
	if "${@:2}"; then
		echo "ok: $1"
	else
		echo "FAILED: $1"
		exit 1
	fi
}
