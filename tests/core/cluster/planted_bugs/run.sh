#!/usr/bin/env bash
# Checks that the simulation finds each bug of this folder, or those that are named:
#
#   bash tests/core/cluster/planted_bugs/run.sh [no_lease ...]
#
# It applies one patch at a time to the checkout, and reverts it before the simulation runs.
set -euo pipefail
folder=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cd "$folder/../../../.."

export PARASHARD_SIMULATION_SEED=${PARASHARD_SIMULATION_SEED:-1}
export PARASHARD_SIMULATION_SEEDS=${PARASHARD_SIMULATION_SEEDS:-1000}

build() {
  ./dev bazel build --noshow_progress --ui_event_filters=-info --show_result=0 \
    //tests/core/cluster:simulation_test
}

build_with() (
  git apply "$folder/$1.patch"
  # The name must be expanded now, as the function's arguments are gone when the trap runs.
  # shellcheck disable=SC2064
  trap "git apply --reverse $(printf %q "$folder/$1.patch")" EXIT
  build
)

bugs=("$@")
[[ $# -gt 0 ]] || mapfile -t bugs < <(basename --suffix=.patch "$folder"/*.patch)
missed=0
for bug in "${bugs[@]}"; do
  build_with "$bug"
  output=$(bazel-bin/tests/core/cluster/simulation_test --gtest_filter='*EveryPush*' 2>&1) || true
  if failure=$(grep -m 1 '^seed [0-9]*: ' <<<"$output"); then
    echo "$bug: caught by $failure"
  else
    echo "$bug: NOT CAUGHT"
    tail -n 8 <<<"$output"
    missed=1
  fi
done
# So that bazel-bin keeps no program with a bug.
build
exit "$missed"
