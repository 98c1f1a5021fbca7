# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Builds pageinit.ko for the selected kernel, away from the sources.

# Kbuild cannot work in a path with such characters.
is_awkward() { [[ $1 == *[[:space:]:,=%\#\$\'\"\(\)\&]* ]]; }

# The directory for what is built for this kernel.
kernel_output() {
	local base=$BUILD
	! is_awkward "$base" || base=$CACHE/builds/$(digest <<<"$base")
	echo "$base/kernels/$RELEASE-$(digest <<<"$KDIR")"
}

# module_make DIR ARGUMENT...: runs Kbuild with its output in DIR.
module_make() {
	local output=$1 source=$TOP
	shift
	mkdir -p "$output"
	if is_awkward "$TOP"; then
		source=$output.source
		rm -rf "$source"
		mkdir "$source"
		cp -a "$TOP"/{Kbuild,src} "$source/"
	fi
	kbuild "$KDIR" M="$source" MO="$output" -j"$(nproc)" \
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
