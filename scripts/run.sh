#!/usr/bin/env bash
# Runs so-lyap from this clone, in the current folder. Makes .venv on first use.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
exec "$python" -P -m so_lyap "$@"
