#!/usr/bin/env bash
# Runs the tests, passing any arguments on to pytest. Makes .venv on first use.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"
exec "$python" -m pytest "$@"
