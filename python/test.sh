#!/usr/bin/env bash
# Tests the installed package, offline. Arguments go to pytest, and run.sh has the settings.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
HF_HUB_OFFLINE=1 exec "$here/run.sh" -m pytest -q -rs -p no:cacheprovider "$here/tests" "$@"
