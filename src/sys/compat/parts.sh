#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# parts.sh DIR COMPILER...: finds the optional files of helpers that do not fit this kernel. It adds
# to what probe.sh has written into DIR:
#
#   features_generated.h, .cfg   LACKS_NAME for C and lacks_name for Rust, for each such file
#   lacking_generated.h          its helpers with no body, so that the module links. They are never called
#
# shellcheck disable=SC2154 # Kbuild exports objtree, NM and KBUILD_EXTMOD.

set -eu
output=$1 helpers=${0%/*}/../c
shift
parts=$(sed -n 's/^#ifndef LACKS_//p' "$helpers/shim.c")
: >"$output/lacking_generated.h"

# fits COMPILER...: whether the helpers compile, and a module may use all that they refer to.
fits() {
	"$@" -Wno-missing-prototypes -Wno-missing-declarations -g0 -c -o "$output/trial.o" "$helpers/shim.c" \
		2>"$output/trial.log" || return
	[ -n "$KBUILD_EXTMOD" ] && [ -s "$objtree/Module.symvers" ] || return 0
	# The link discards what refers to the key of a static call.
	"$NM" -u "$output/trial.o" | awk -v symbols="$objtree/Module.symvers" '
		BEGIN { while ((getline <symbols) > 0) exported[$2] }
		!($2 in exported) && $2 !~ /^(__this_module|__SCK__)/ { print "error: " $2 " is not exported"; status = 1 }
		END { exit status }' >"$output/trial.log"
}

# all_but PART: the options that leave out every other one.
all_but() { echo "$parts" | sed "/^$1\$/d; s/^/-DLACKS_/"; }

# If the others are at fault, the build itself says how.
# shellcheck disable=SC2046 # Each is a word.
if fits "$@" || ! fits "$@" $(all_but NONE); then exit 0; fi

lacking=''
for part in $parts; do
	# shellcheck disable=SC2046
	fits "$@" $(all_but "$part") && continue
	name=$(echo "$part" | tr '[:upper:]' '[:lower:]')
	lacking="$lacking $name"
	echo "pageinit: $name.c does not fit this kernel, and its feature is left out:" \
		"$(sed -n 's/.*error: //p' "$output/trial.log" | head -n 1)" >&2
done
for name in $lacking; do
	echo "$name" | sed 's/.*/#define LACKS_\U& 1/' >>"$output/features_generated.h"
	echo "--cfg=lacks_$name" >>"$output/features_generated.cfg"
	grep -Pzo '(?m)^\w.*\bpageinit_\w+\([^{;]*\)(?=\n\{)' "$helpers/$name.c" | sort -zu |
		sed -z 's/$/ { BUG(); }\n/' | tr -d '\0' >>"$output/lacking_generated.h"
done
