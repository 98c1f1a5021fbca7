#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# install.sh install|uninstall DESTDIR PREFIX
#
# The command builds the module for each kernel that it boots, and itself for
# arm64, so the source goes with it, into share/pageinit.

# shellcheck source=packaging/lib.sh
. "$(dirname "$0")/lib.sh"

prefix=$2${3/#\~\//$HOME/}
share=$prefix/share/pageinit
declare -A generated=(
	[man]=man/man1/pageinit.1
	[bash]=bash-completion/completions/pageinit
	[zsh]=zsh/site-functions/_pageinit
	[fish]=fish/vendor_completions.d/pageinit.fish
)

if [ -e "$share" ] && [ ! -e "$share/installed" ]; then
	echo "pageinit: $share exists, and is not from make install" >&2
	exit 2
fi

if [ "$1" = uninstall ]; then
	rm -rf "$share"
	rm -f "$prefix"/bin/pageinit{,-rdma} "${generated[@]/#/$prefix/share/}"
	exit
fi

install -Dm755 -t "$prefix/bin" build/pageinit "build/$(uname -m | sed s/aarch64/arm64/)/pageinit-rdma"
for kind in "${!generated[@]}"; do
	build/pageinit generate "$kind" | install -Dm644 /dev/stdin "$prefix/share/${generated[$kind]}"
done
rm -rf "$share"
install -Dm644 /dev/stdin "$share/installed" <<<"$VERSION"
copy_source "$share"
echo "installed $prefix/bin/pageinit"
