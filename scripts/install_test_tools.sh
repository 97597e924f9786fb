#!/bin/sh
# Installs the programs that the tests drive, where they are missing: Node.js, Chromium and PostgreSQL.
set -eu

has() { for name in "$@"; do command -v "$name" >/dev/null && return 0; done; return 1; }

missing=""
has npm || missing="$missing nodejs npm"
has chromium chromium-browser google-chrome "${CHROMIUM:-chromium}" || missing="$missing chromium fonts-dejavu-core"
has initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || missing="$missing postgresql"
[ -n "$missing" ] || exit 0

if ! has apt-get; then
    echo "The tests need:$missing. Install them, and set CHROMIUM if the browser is not on PATH." >&2
    exit 1
fi
[ "$(id -u)" = 0 ] && sudo="" || sudo=sudo
$sudo apt-get update
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing
