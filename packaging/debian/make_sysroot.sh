#!/usr/bin/env bash
# Unpacks Debian's packages of another architecture, and all that they need, into a folder.
# It needs no root, and leaves the machine's own package lists alone.
# usage: make_sysroot.sh ARCHITECTURE FOLDER
set -euo pipefail

if (($# != 2)); then
  echo "usage: $0 ARCHITECTURE FOLDER, as in: $0 arm64 build/sysroot" >&2
  exit 2
fi
architecture=$1
mkdir -p "$2"
sysroot=$(realpath "$2")
mapfile -t packages <"$(dirname "$0")/libraries.txt"

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/archives/partial"
touch "$state/status"
apt=(apt-get -qq -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
  -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
  -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends libc6-dev "${packages[@]}"
for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done

# An absolute link would lead out of the folder, to the machine's own files.
find "$sysroot" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
  ln -sfrn "$sysroot$(readlink "$link")" "$link"
done
