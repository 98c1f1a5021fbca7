# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Finds the compilers that built a kernel. Only the very same rustc can use its
# kernel crate, since symbol names and metadata depend on it.

# Where the compilers are: "tree", or "host" for this machine's own.
TOOLS=tree

with_tools() {
	if [ "$TOOLS" = tree ]; then
		in_tree "$@"
	else
		env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS "$@"
	fi
}

# kbuild DIR ARGUMENT...: make in DIR. Unlike -C, this also sets $PWD, which the
# kernel's tools expand unquoted.
kbuild() { (cd "$1" && with_tools make --no-print-directory "${@:2}"); }

# config_value NAME: that option's value in $CONFIG.
config_value() { sed -n "s/^CONFIG_$1=\"\\?\\([^\"]*\\)\"\\?\$/\\1/p" "$CONFIG"; }

# recorded_program FILE REGEX: the program of that name in one of Kbuild's .cmd files.
recorded_program() {
	[ ! -e "$1" ] || awk -v name="$2" \
		'{ for (i = 3; i <= NF; i++) if ($i !~ /=/ && $i ~ "(^|[/-])" name "$") { print $i; exit } }' "$1"
}

# matching TEXT PROGRAM...: the first program whose version is TEXT, or that runs if TEXT is empty.
matching() {
	local text=$1 program version
	shift
	for program; do
		version=$(LC_ALL=C with_tools "$program" --version 2>/dev/null) || continue
		if [ -z "$text" ] || [ "${version%%$'\n'*}" = "$text" ]; then
			echo "$program"
			return
		fi
	done
}

# toolchain_find DIR: sets TOOLS, and MAKE_VARIABLES to build as that tree was built. Without its
# rustc any will do, and the module gets a private kernel crate.
toolchain_find() {
	if [ -n "$(config_value RUST)" ] && [ -e "$1/rust/libkernel.rmeta" ]; then
		toolchain_try "$1" "$(config_value RUSTC_VERSION_TEXT)" && return
	fi
	toolchain_try "$1" '' ||
		die "$1 was built with '$(config_value CC_VERSION_TEXT)';" \
			"put that, rustc and bindgen on PATH, or rebuild it with scripts/in-tree make"
}

# toolchain_try DIR RUSTC_VERSION|'': looks on this machine, and then in the build tree.
toolchain_try() {
	local cc_text cc
	local -a ccs rustcs
	cc_text=$(config_value CC_VERSION_TEXT)
	ccs=("$(recorded_program "$1/kernel/.bounds.s.cmd" '(gcc|clang|cc)(-[0-9]+)?')" "${cc_text%% *}" clang)
	rustcs=("${RUSTC:-}" "$(recorded_program "$1/rust/.core.o.cmd" 'rustc(-[0-9.]+)?')" rustc
		"${RUSTUP_HOME:-${HOME:-}/.rustup}"/toolchains/*/bin/rustc)
	for TOOLS in host tree; do
		if [ "$TOOLS" = tree ]; then
			tree_target "$ARCH"
			[ -z "$(config_value CC_IS_CLANG)" ] || tree_add llvm clang lld llvm
		elif ! command -v "${BINDGEN:-bindgen}" >/dev/null; then
			continue
		fi
		cc=$(matching "$cc_text" "${ccs[@]}")
		RUSTC_FOUND=$(matching "$2" "${rustcs[@]}")
		if [ -n "$cc" ] && [ -n "$RUSTC_FOUND" ]; then
			toolchain_variables "$cc"
			MAKE_VARIABLES+=("RUSTC=$RUSTC_FOUND" ${BINDGEN:+"BINDGEN=$BINDGEN"})
			return
		fi
	done
	return 1
}

# toolchain_variables CC: sets MAKE_VARIABLES for that C compiler.
toolchain_variables() {
	local name=${1##*/}
	MAKE_VARIABLES=("ARCH=$(kbuild_arch "$ARCH")" "CC=$1")
	if [ -n "$(config_value CC_IS_CLANG)" ] && [ -n "$(config_value LD_IS_LLD)" ]; then
		case $1 in
		*/clang) MAKE_VARIABLES+=("LLVM=${1%clang}") ;;
		*clang-*) MAKE_VARIABLES+=("LLVM=${name#clang}") ;;
		*) MAKE_VARIABLES+=(LLVM=1) ;;
		esac
	elif [[ $name == *-gcc* ]]; then
		MAKE_VARIABLES+=("CROSS_COMPILE=${1%gcc*}")
	elif [ "$ARCH" != "$(host_arch)" ]; then
		MAKE_VARIABLES+=("CROSS_COMPILE=$(triplet "$ARCH")-")
	fi
}
