#!/usr/bin/env bash
# Pins what the image installs. Existing pins stay unless --upgrade is given. Run by `make pins`.
set -euo pipefail
cd "$(dirname "$0")/../.."

pin() {
  local name=$1
  shift
  uv pip compile --quiet --python-version 3.11 --python-platform x86_64-manylinux_2_36 \
    --no-annotate --custom-compile-command 'make pins' \
    --output-file "deploy/requirements/$name.txt" "$@"
}

pin build --group build "$@"
pin cpu pyproject.toml --extra tables "$@"
for extra in cuda12 cuda13; do
  pin $extra pyproject.toml --extra tables --extra $extra \
    --constraint deploy/requirements/cpu.txt "$@"
done
