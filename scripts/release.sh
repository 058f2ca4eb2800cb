#!/usr/bin/env bash
# Builds dist/mcp-matrix-VERSION-TARGET.tar.gz and its checksum: both programs, the manual and the licences.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/prerequisites.sh
. scripts/prerequisites.sh
need_rust
need jq jq

cargo build --release --locked --package harness --package gateway
built=${CARGO_TARGET_DIR:-target}/release
host=$(rustc --print host-tuple)
name=mcp-matrix-$("$built/mcp-matrix" --version | cut -d' ' -f2)-$host
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

mkdir -p dist "$stage/$name/bin"
cp "$built/mcp-matrix" "$built/picket" "$stage/$name/bin"
cp -R LICENSE README.md CHANGELOG.md docs results "$stage/$name"
# Most dependencies' licences ask that their text travels with the binary.
cargo metadata --locked --format-version 1 --filter-platform "$host" |
  jq -r '.packages[] | select(.source) | [.name + "-" + .version, .license, .manifest_path] | @tsv' |
  while IFS=$'\t' read -r package licence manifest; do
    notices=$stage/$name/licences/$package
    mkdir -p "$notices"
    echo "$licence" >"$notices/SPDX"
    find "$(dirname "$manifest")" -maxdepth 1 \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
      -exec cp -R {} "$notices" \;
  done

tar -czf "dist/$name.tar.gz" -C "$stage" "$name"
cd dist
if have sha256sum; then sha256sum "$name.tar.gz"; else shasum -a 256 "$name.tar.gz"; fi >"$name.tar.gz.sha256"
echo "dist/$name.tar.gz"
