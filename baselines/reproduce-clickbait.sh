#!/usr/bin/env bash
# Write every result file in baselines/results/clickbait/.
#
#   baselines/reproduce-clickbait.sh TRAINING_POSTS VALIDATION_POSTS [RUNS_DIRECTORY]
#
# It takes about an hour on one CPU core. Rerun it to resume.
set -euo pipefail

usage="usage: $0 TRAINING_POSTS VALIDATION_POSTS [RUNS_DIRECTORY]"
training=${1:?$usage}
validation=${2:?$usage}
runs=${3:-runs}
project=$(cd "$(dirname "$0")/.." && pwd)
results=$project/baselines/results/clickbait
mkdir -p "$results"

train_run() { # RUN OPTION...
    local run=$runs/$1
    [ -e "$run/spoilers/metrics.json" ] ||
        tvtropes-books clickbait train --data "$training" --exclude "$validation" --out "$run" "${@:2}"
}

evaluate_run() { # NAME RUN OPTION...
    local predictions=$runs/$2/$1.jsonl
    if [ ! -e "$predictions" ]; then
        tvtropes-books clickbait predict "$runs/$2" "$validation" "${@:3}" >"$predictions.partial"
        mv "$predictions.partial" "$predictions"
    fi
    tvtropes-books clickbait score "$predictions" --gold "$validation" --json >"$results/$1.json"
}

raw=(--types-from-file --phrase raw --passage raw --multi raw)

train_run clickbait
evaluate_run predicted-types clickbait
evaluate_run gold-types clickbait --types-from-file

# Ablate the paper's steps. --untuned does not train, so 20 posts suffice.
train_run clickbait-untuned --only spoilers --untuned --limit 20
evaluate_run untuned clickbait-untuned "${raw[@]}"
evaluate_run fine-tuned clickbait "${raw[@]}"
evaluate_run post-processed clickbait --types-from-file --phrase five-words --passage sentence --multi repeat

python "$project/benchmarks/clickbait.py" "$runs/clickbait" "$validation" >"$results/speed.json"
