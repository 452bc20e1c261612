#!/usr/bin/env bash
# Tests the installed package, offline. Arguments go to pytest, and run.sh has the settings.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# OpenMP's threads spin between loops, which is very slow on a machine that has other work.
export OMP_WAIT_POLICY=${OMP_WAIT_POLICY:-passive}
HF_HUB_OFFLINE=1 exec "$here/run.sh" -m pytest -q -rs -p no:cacheprovider "$here/tests" "$@"
