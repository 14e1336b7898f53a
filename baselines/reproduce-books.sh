#!/usr/bin/env bash
# Write the result files in baselines/results/ that measure the Books dataset and a model trained on it.
#
#   baselines/reproduce-books.sh BOOKS PUBLISHED [OUTPUT]
#
# BOOKS is the directory of the wget mirror of January 2021, and PUBLISHED contains the paper's three files.
# The dataset is written to OUTPUT (runs/books). The spaCy pipeline en_core_web_sm 3.8.0 must be installed.
set -euo pipefail

usage="usage: $0 BOOKS PUBLISHED [OUTPUT]"
books=${1:?$usage}
published=${2:?$usage}
dataset=${3:-runs/books}
root=$(realpath "$(dirname "$0")/..")
export PYTHONPATH=$root

# run_benchmark NAME BENCHMARK ARGUMENT...: save the output of benchmarks.BENCHMARK as NAME.json if it succeeds.
run_benchmark() {
    local output
    output=$(python -m "benchmarks.$2" "${@:3}")
    echo "$output" > "$root/baselines/results/$1.json"
}

tvtropes-books build "$books" --out "$dataset"
run_benchmark books-agreement books agreement "$dataset" "$published"
run_benchmark books-fidelity fidelity "$books" "$dataset"
run_benchmark works-audit books works "$dataset"
run_benchmark sentence-boundaries books sentences "$books"
run_benchmark books-speed build "$books"

run=$dataset-runs/published-tagger
[[ -e $run/metrics.json ]] || tvtropes-books baseline minilm-tagger --data "$published" --out "$run" --no-test \
    --epochs 1 --balanced-training --validation-limit 3000
metrics=$(tvtropes-books evaluate "$run" --data "$published" --json)
echo "$metrics" > "$root/baselines/results/published-tagger.json"
