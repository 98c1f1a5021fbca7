#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Makes the source tarball.

# shellcheck source=packaging/lib.sh
. "$(dirname "$0")/lib.sh"

mkdir -p build
source_files | tar -c -z -f "build/pageinit-$VERSION.tar.gz" --owner=0 --group=0 --numeric-owner \
	--transform "s,^,pageinit-$VERSION/,S" --null -T -
echo "build/pageinit-$VERSION.tar.gz"
