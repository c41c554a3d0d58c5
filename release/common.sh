# shellcheck shell=bash disable=SC2034
# What the scripts of a release share. docs/release.md is their manual.
set -euo pipefail
shopt -s inherit_errexit nullglob
umask 022

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

usage() {
  echo "usage: ${0##*/} $*" >&2
  exit 2
}

# A tag or a digest here would end up in front of the version.
require_repository() {
  [[ $1 =~ ^([a-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$ ]] ||
    die "'$1' is not an image repository: write it in lower case and with no tag, as in registry.example.com/logcollection"
}

require_registry() {
  require_repository "$1"
  [[ $1 =~ ^([^/]*[.:][^/]*|localhost)/ ]] || die "'$1' names no registry"
}

# Takes a Rust target and packages. Prints the name, version and licence of each crate that ends up in their programs.
linked_crates() {
  local packages=("${@:2}")
  (cd "$SOURCE" && cargo tree --quiet --locked --target "$1" "${packages[@]/#/--package=}" \
    --edges normal,no-proc-macro --prefix none --format '{p} {l}') |
    sed -E -e '/^$/d' -e 's/ \(\*\)$//' -e 's/ v/ /' | sort --unique
}

# A Rust target in Go's names, which krew and image indexes select by.
platform_of() {
  case $1 in
    x86_64-*-linux-*) echo linux_amd64 ;;
    aarch64-*-linux-*) echo linux_arm64 ;;
    x86_64-apple-darwin) echo darwin_amd64 ;;
    aarch64-apple-darwin) echo darwin_arm64 ;;
    x86_64-pc-windows-*) echo windows_amd64 ;;
    *) die "nothing is released for $1" ;;
  esac
}

host_target() { (cd "$SOURCE" && rustc --print host-tuple); }

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VERSION=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$SOURCE/Cargo.toml")
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
