# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Builds pageinit.ko for the selected kernel, away from the sources.

# The directory for what is built for this kernel.
kernel_output() { echo "$BUILD/kernels/$RELEASE-$(digest <<<"$KDIR")"; }

# module_make DIR ARGUMENT...: runs Kbuild with its output in DIR.
module_make() {
	local output=$1
	shift
	mkdir -p "$output"
	if [[ $TOP$output == *[[:space:]:,]* ]]; then
		say "Kbuild cannot work in a path with spaces, colons or commas: $output"
		return 1
	fi
	with_tools make --no-print-directory -C "$KDIR" M="$TOP" MO="$output" -j"$(nproc)" \
		"${MAKE_VARIABLES[@]}" "$@"
}

# module_build [VARIABLE=VALUE...]: sets MODULE to an up-to-date pageinit.ko.
module_build() {
	local output
	output=$(kernel_output)
	MODULE=$output/pageinit.ko
	refresh "$MODULE.done" "$(contents "$TOP"/{Kbuild,src}) $(kernel_identity) $*" \
		module_compile "$output" "$@"
}

module_compile() {
	local output=$1
	shift
	kernel_prepare
	logged "building pageinit.ko for $RELEASE" module_make "$output/objects" "$@" modules
	cp "$output/objects/pageinit.ko" "$MODULE.new"
	mv "$MODULE.new" "$MODULE"
}
