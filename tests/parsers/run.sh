#!/usr/bin/env bash
# usage: tests/parsers/run.sh text|npy [SECONDS]
# Runs libFuzzer on one parser, with ASan and UBSan. Needs clang-19, libclang-rt-19-dev and ./dev build.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(realpath -m "${NORN_BUILD_DIR:-$root/build}")
work=$build/fuzz-${1:?text or npy}
mkdir -p "$work/corpus"
cd "$work"

if [[ $1 == text ]]; then
  sources=("$root"/csrc/{symbolic,numerics/random,graph,graph/primitives,frontend/ops,frontend/text}/*.cpp
    "$root"/csrc/support/{error,types}.cpp)
  libraries=()
  cp "$root"/benchmarks/workloads/*.norn corpus
  # Each word that the language's manual sets as code.
  grep -o '`[^`]*`' "$root/docs/language.md" | grep -oE '[a-z_][a-z0-9_]+[(=]?' | sort -u | sed 's/.*/"&"/' >words
else
  sources=("$root/csrc/cli/npy.cpp")
  libraries=(-L "$build/lib" -lnorn "-Wl,-rpath,$build/lib")
  "$build/bin/norn" run "$root/benchmarks/workloads/uniform.norn" R=2 C=3 --out corpus >/dev/null
  printf '"%s"\n' descr fortran_order shape True False '<f4' '>i8' '|b1' '|O' >words
fi

compiler=(clang++-19 -std=c++20 -O1 -gline-tables-only -ffp-contract=off -fsanitize=fuzzer,address,undefined
  -fno-sanitize-recover=all -I "$root/include" -I "$root/csrc" -I "$build/csrc")
for source in "${sources[@]}" "$root/tests/parsers/$1_fuzzer.cpp"; do
  object=$(basename "$(dirname "$source")")-$(basename "$source").o
  ccache "${compiler[@]}" -c "$source" -o "$object"
done
"${compiler[@]}" ./*.o "${libraries[@]}" -lfmt -o fuzzer
exec ./fuzzer corpus -dict=words -max_len=600 -timeout=10 -max_total_time="${2:-600}"
