#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# kernel-hook.sh [RELEASE]: says if the module could not be built for that kernel,
# or for any. DKMS shows nothing of what a build prints.

for log in /var/log/pageinit-dkms/*.log; do
	release=$(basename "$log" .log)
	{ [ -e "$log" ] && [ "${1:-$release}" = "$release" ]; } || continue
	cat >&2 <<-EOT
		pageinit: the module could not be built for Linux $release, which boots without it.
		pageinit: $log has the cause. To try again: dkms autoinstall -k $release
	EOT
done
exit 0
