# Sourced by run.sh and test.sh. Brings .venv up to the pinned versions, and sets $root and $python.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$root/.venv/bin/python

recent() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null; }

set_up() (
  cd "$root"
  local stamp candidate
  stamp=$({ pwd; cat pyproject.toml requirements.txt; } | cksum)
  if [ -x "$python" ] && [ "$(cat .venv/stamp 2>/dev/null)" = "$stamp" ]; then return; fi

  if [ ! -e "$python" ]; then
    for candidate in python3.15 python3 python; do recent "$candidate" && break; done
    recent "$candidate" || { echo "so-lyap needs Python 3.15, and none is on PATH."; exit 2; }
    "$candidate" -m venv .venv
  fi
  recent "$python" || { echo "$root/.venv has an older Python. Remove it, and try again."; exit 2; }
  "$python" -m pip --version >/dev/null 2>&1 || "$python" -m ensurepip
  echo "Setting up $root/.venv. The first time takes a few minutes and 7 GB, mostly for torch."
  "$python" -m pip install --quiet --constraint requirements.txt --group dev \
    --editable '.[joblib,submitit]'
  echo "$stamp" >.venv/stamp
)

set_up >&2
