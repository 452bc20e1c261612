#!/usr/bin/env bash
# Runs dieharder's quicker tests on Norn's streams: tools/dieharder.sh build/bin/norn_dieharder_feed [TEST...]
set -eu

feed=${1:?the path of norn_dieharder_feed is needed}
shift
(($#)) || set -- 0 8 11 15 100 4 10 12 101 204 206 209 3 9 16 102

# A test's number is its seed, so that no two tests read the same words.
for test; do
  for algorithm in philox threefry; do
    for layout in plain split; do
      "$feed" $algorithm $layout "$test" | dieharder -g 200 -d "$test" | grep -E 'PASSED|WEAK|FAILED' |
        awk -v stream="$algorithm $layout" '{ printf "%-14s|%s\n", stream, $0 } END { exit NR == 0 }'
    done
  done
done
