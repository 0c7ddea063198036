#!/bin/sh
# Runs every test, example and benchmark of the kit on GPU 0. Exits 1 if any of them failed.
cd "$(dirname "$0")" || exit 2
export VRAMKIT_TEST_GPU=1

summary=
failures=0

run() {
    printf '\n== %s\n' "$*"
    if "$@"; then
        result=ok
    else
        result="FAILED ($?)"
        failures=$((failures + 1))
    fi
    summary=$(printf '%s\n%-13s %s' "$summary" "$result" "$*")
}

# One test at a time, because they all share the device's memory.
for program in tests/*; do
    case $program in
        *.so) ;;
        *) run "$program" --test-threads 1 ;;
    esac
done
for program in examples/*; do run "$program" cuda; done
# The first run starts with no cache, and the second must find everything in it.
caches=$(mktemp -d) || exit 2
for program in tuners/*; do
    run "$program" --cache "$caches/timings"
    run "$program" --cache "$caches/timings" --expect-cached
done
run bin/vramkit timings show "$caches/timings"
rm -r "$caches"
run bin/vramkit replay --device cuda:0
for program in benches/*; do run "$program" --device cuda:0; done

printf '\n== Summary%s\n%d failed\n' "$summary" "$failures"
[ "$failures" -eq 0 ]
