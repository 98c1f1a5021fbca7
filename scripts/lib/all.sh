# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Loads the whole set-up library.

# shellcheck source=scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
. "$TOP/scripts/lib/apt.sh"
. "$TOP/scripts/lib/tree.sh"
. "$TOP/scripts/lib/source.sh"
. "$TOP/scripts/lib/toolchain.sh"
. "$TOP/scripts/lib/debian.sh"
. "$TOP/scripts/lib/kernel.sh"
. "$TOP/scripts/lib/private-crate.sh"
. "$TOP/scripts/lib/module.sh"
. "$TOP/scripts/lib/userland.sh"
. "$TOP/scripts/lib/series.sh"
. "$TOP/scripts/lib/microvm.sh"
