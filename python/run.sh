#!/usr/bin/env bash
# Installs the package as a user would, and runs Python with it and with these arguments. Paths must be absolute.
#   NORN_BUILD_DIR   The build folder that has lib/libnorn.so (default build)
#   NORN_PYTHON      A Python with the packages below, in place of the one that this sets up
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$(realpath -m "${NORN_BUILD_DIR:-$here/../build}")
packages=(torch==2.16.0 transformers==5.27.1 pytest ml_dtypes 'scikit-build-core>=0.11')

if [[ ! -e $build/lib/libnorn.so ]]; then
  echo "there is no $build/lib/libnorn.so; run ./dev build first" >&2
  exit 1
fi

python=${NORN_PYTHON:-$build/python-tests/bin/python}
installed=$build/python-tests/installed
if [[ -z ${NORN_PYTHON:-} && $(cat "$installed" 2>/dev/null) != "${packages[*]}" ]]; then
  echo "Setting up $build/python-tests with ${packages[*]}" >&2
  python3 -m venv --clear "$build/python-tests"
  "$python" -m pip install --quiet --disable-pip-version-check --no-compile "${packages[@]}"
  echo "${packages[*]}" >"$installed"
fi

rm -rf "$build/python-package"
NORN_LIBRARY=$build/lib/libnorn.so "$python" -m pip install --quiet --disable-pip-version-check --no-deps \
  --no-build-isolation --target "$build/python-package" "$here"

# From this folder, `import norn` finds the installed package and the library inside it.
cd "$build/python-package"
unset NORN_LIBRARY
export PYTHONPATH=$PWD NORN_BUILD_DIR=$build NORN_CACHE_DIR=$build/kernel-cache
exec "$python" "$@"
