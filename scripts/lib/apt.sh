# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Debian 13's packages, through an apt whose state lies wholly in the cache.
# Packages are unpacked, never installed: no maintainer script runs, so this
# needs neither root nor an emulator for a foreign architecture.

SUITE=trixie
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# Installs what the set-up needs of this machine, if it is missing.
host_packages() {
	local pair
	local -a missing=() sudo=()
	command -v apt-get >/dev/null ||
		die "the set-up needs apt; docs/install.md says what to do on other distributions"
	for pair in flock:util-linux awk:mawk tar:tar find:findutils; do
		command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	[ -e "$KEYRING" ] || missing+=(debian-archive-keyring)
	# cargo fetches crates with this machine's certificates.
	[ -e /etc/ssl/certs/ca-certificates.crt ] || missing+=(ca-certificates)
	[ "${#missing[@]}" != 0 ] || return 0
	[ "$EUID" = 0 ] || sudo=(sudo ${PAGEINIT_NO_PROMPT:+-n})
	say "installing on this machine: ${missing[*]}"
	{ "${sudo[@]}" apt-get update && "${sudo[@]}" apt-get install --yes "${missing[@]}"; } >&2 ||
		die "please run: sudo apt-get install ${missing[*]}"
}

# The Debian mirror that this machine uses.
mirror() {
	local found=${PAGEINIT_MIRROR:-}
	# shellcheck disable=SC2016 # apt expands these.
	[ -n "$found" ] || found=$(
		apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
			awk '$1 ~ /^(bookworm|trixie|forky|sid|(old|un)?stable|testing)$/ {
				if ($2 ~ /debian(\.list)?\/?$/) best = best ? best : $2
				else other = other ? other : $2
			} END { print best ? best : other }'
	)
	[ -n "$found" ] || die "apt names no Debian mirror here; set PAGEINIT_MIRROR to one"
	echo "$found"
}

# apt_as ARCH PROGRAM ARGUMENT...: apt-get or apt-cache for that architecture.
apt_as() {
	local arch=$1
	shift
	APT_CONFIG=$CACHE/apt/$arch/apt.conf LC_ALL=C "$@"
}

apt_configure() {
	local dir=$CACHE/apt/$1 deb url
	deb=$(debian_arch "$1")
	url=$(mirror)
	mkdir -p "$dir"/{lists/partial,archives/partial,empty}
	touch "$dir/status"
	printf "%s [signed-by=$KEYRING] %s %s main\\n" deb "$url" "$SUITE" deb "$url" "$SUITE-backports" \
		deb-src "$url" "$SUITE-backports" >"$dir/sources.list"
	{
		# Proxies and the like carry over; the machine's hooks do not.
		apt-config dump | grep -E '^Acquire::(https?|Check-)' || true
		cat <<-EOT
			APT::Architecture "$deb";
			APT::Architectures { "$deb"; };
			APT::Install-Recommends "false";
			APT::Sandbox::User "$(id -un)";
			Acquire::Languages "none";
			Acquire::Retries "3";
			Debug::NoLocking "true";
			Dir::Etc::main "$dir/empty/none";
			Dir::Etc::parts "$dir/empty";
			Dir::Etc::preferences "$dir/empty/none";
			Dir::Etc::preferencesparts "$dir/empty";
			Dir::Etc::sourcelist "$dir/sources.list";
			Dir::Etc::sourceparts "$dir/empty";
			Dir::State "$dir";
			Dir::State::status "$dir/status";
			Dir::Cache "$dir";
			Dir::Log "$dir";
		EOT
	} >"$dir/apt.conf"
}

# apt_update ARCH: fetches the package lists, unless they are under an hour old.
apt_update() {
	local stamp=$CACHE/apt/$1/updated
	[ -z "$(find "$stamp" -mmin -60 2>/dev/null)" ] || return 0
	apt_configure "$1"
	logged "fetching Debian's package lists ($1)" apt_as "$1" apt-get update --error-on=any
	touch "$stamp"
}

# Makes DIR a root with Debian's merged /usr.
make_root() {
	local name
	for name in bin sbin lib lib64; do
		mkdir -p "$1/usr/$name"
		ln -sfn "usr/$name" "$1/$name"
	done
}

# unpack DIR DEB: unpacks one package, without its documentation.
unpack() {
	dpkg-deb --fsys-tarfile "$2" |
		tar -x -C "$1" --keep-directory-symlink --no-same-owner \
			--exclude=./usr/share/{doc,info,locale,man}
}

# apt_unpack ARCH DIR PACKAGE...: adds packages and all that they depend on to
# the root DIR, which records what it holds and is never upgraded needlessly.
apt_unpack() { locked "apt-$1" apt_unpack_locked "$@"; }

apt_unpack_locked() {
	local arch=$1 dir=$2 debs
	shift 2
	make_root "$dir"
	# apt refuses a root that holds packages without their dependencies.
	unpack_pending "$dir"
	apt_update "$arch"
	mkdir -p "$dir/.packages"
	find "$dir/.packages" -type f ! -name '*.new' -exec cat {} + >"$dir/.status"
	# Only the same request, of the same lists, may resume a download.
	debs=$dir/.debs/$(stat -c "%y $*" "$CACHE/apt/$arch/updated" | cat - "$dir/.status" | digest)
	mkdir -p "$debs/partial"
	logged "downloading $*" apt_as "$arch" apt-get install --yes --download-only --no-upgrade \
		-o Dir::State::status="$dir/.status" -o Dir::Cache::archives="$debs" \
		-o Dir::Cache::pkgcache= "$@"
	mv -T "$debs" "$dir/.pending"
	unpack_pending "$dir"
}

# unpack_pending DIR: unpacks what is left of a finished download.
unpack_pending() {
	[ -d "$1/.pending" ] || return 0
	export -f unpack unpack_and_record
	# shellcheck disable=SC2016 # The inner shell expands these.
	logged "unpacking into $1" xargs -0r -P "$(nproc)" -n 1 \
		-a <(find "$1/.pending" -maxdepth 1 -name '*.deb' -print0) \
		bash -eo pipefail -c 'unpack_and_record "$0" "$1"' "$1"
	rm -rf "$1/.debs" "$1/.pending"
}

unpack_and_record() {
	local name=${2##*/} record
	echo "$name"
	record=$1/.packages/${name%%_*}
	unpack "$1" "$2"
	{ dpkg-deb --field "$2" && printf 'Status: install ok installed\n\n'; } >"$record.new"
	mv "$record.new" "$record"
	rm "$2"
}

# apt_extract ARCH DIR PACKAGE...: unpacks just these packages into DIR.
apt_extract() { locked "apt-$1" apt_extract_locked "$@"; }

apt_extract_locked() {
	local arch=$1 dir=$2 debs deb
	shift 2
	apt_update "$arch"
	debs=$(mktemp -d "$CACHE/apt/$arch/download.XXXXXX")
	mkdir -p "$dir"
	(cd "$debs" && logged "downloading $*" apt_as "$arch" apt-get download "$@")
	for deb in "$debs"/*.deb; do
		unpack "$dir" "$deb"
	done
	rm -rf "$CACHE/apt/$arch"/download.*
}

# apt_refresh ARCH: apt_update, for a caller that holds no lock.
apt_refresh() { locked "apt-$1" apt_update "$1"; }

# apt_versions ARCH PACKAGE...: the versions of these packages that can be downloaded.
apt_versions() { apt_as "$1" apt-cache madison "${@:2}" 2>/dev/null | awk '/Packages$/ { print $3 }'; }
