# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# What the benchmarks share on the host.

# shellcheck source=scripts/lib/top.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib/top.sh"

# helper NAME: builds that program of helpers/, and prints its path.
helper() {
	scripts/cargo build --quiet --release -p pageinit-benchmarks --bin "$1" &&
		echo "${CARGO_TARGET_DIR:-build/cargo}/$(uname -m)-unknown-linux-gnu/release/$1"
}
