#!/usr/bin/env bash
# Write the result files in baselines/results/, except those of reproduce-books.sh and reproduce-clickbait.sh.
#
#   baselines/reproduce.sh PAGES MOVIES REVIEWS [OUTPUT]
#
# PAGES is a directory of saved film pages, MOVIES contains TV Tropes Movies, and REVIEWS contains train.csv,
# validation.csv and test.csv of review sentences. Datasets and runs are written to OUTPUT (runs/reproduce).
# It takes half a day on one CPU core, and at least 13 GB of memory. Rerun it to resume.
set -euo pipefail

usage="usage: $0 PAGES MOVIES REVIEWS [OUTPUT]"
pages=$(realpath "${1:?$usage}")
movies=$(realpath "${2:?$usage}")
reviews=$(realpath "${3:?$usage}")
root=$(realpath "$(dirname "$0")/..")
mkdir -p "${4:-runs/reproduce}"
cd "${4:-runs/reproduce}"

# save_result NAME COMMAND...: save the output of COMMAND as NAME.json, unless that file exists.
save_result() {
    if [[ ! -e $1.json ]]; then
        "${@:2}" > "$1.partial"
        mv "$1.partial" "$1.json"
    fi
    cp "$1.json" "$root/baselines/results/"
}
# train_run RUN COMMAND ARGUMENT...: train RUN without scoring the test set, unless RUN is finished.
train_run() { [[ -e $1/metrics.json ]] || tvtropes-books "${@:2}" --out "$1" --no-test; }
# evaluate_run NAME RUN DATA OPTION...: evaluate RUN on DATA, and save the metrics as NAME.json.
evaluate_run() { save_result "$1" tvtropes-books evaluate "$2" --data "$3" --json "${@:4}"; }
# train_and_evaluate NAME DATA COMMAND ARGUMENT...: train the run NAME on DATA, and evaluate it.
train_and_evaluate() {
    train_run "$1" "${@:3}" --data "$2"
    evaluate_run "$1" "$1" "$2"
}
# run_benchmark NAME BENCHMARK ARGUMENT...: save the output of benchmarks.BENCHMARK as NAME.json.
run_benchmark() { save_result "$1" python -m "benchmarks.$2" "${@:3}"; }
export PYTHONPATH=$root

[[ -e by-work/report.json ]] || tvtropes-books build "$pages" --out by-work
[[ -e by-entry/report.json ]] || tvtropes-books build "$pages" --out by-entry --split-by entry

# Compare the architectures on one sample.
sample=(--balanced-training --limit 16000 --validation-limit 3000 --no-descriptions)
train_and_evaluate pages-linear by-work baseline linear
train_and_evaluate pages-linear-by-entry by-entry baseline linear
train_and_evaluate pages-han by-work baseline han "${sample[@]}" --epochs 3
train_and_evaluate pages-ssc-minilm by-work baseline minilm "${sample[@]}" --epochs 1
train_and_evaluate pages-seqsc-minilm by-work baseline minilm-seq "${sample[@]}" --epochs 1 --batch-size 16
train_and_evaluate pages-tagger-minilm by-work baseline minilm-tagger "${sample[@]}" --epochs 1 --batch-size 16
roberta=("${sample[@]}" --epochs 1 --freeze 6 --learning-rate 6e-5 --exclude "$movies")
train_and_evaluate pages-ssc-roberta by-work baseline roberta "${roberta[@]}"
train_and_evaluate pages-tagger-roberta by-work baseline tagger "${roberta[@]}" --batch-size 16
evaluate_run pages-tagger-roberta-no-trope pages-tagger-roberta by-work --no-trope
save_result analysis-pages-ssc-minilm tvtropes-books analyze pages-ssc-minilm --data by-work --mistakes 0 --json

# The README's model, its student, and a token classifier trained with another library.
one_epoch=(--validation-limit 3000 --epochs 1)
train_and_evaluate pages-minilm-all by-work baseline minilm-tagger "${one_epoch[@]}"
train_and_evaluate pages-student by-work baseline student "${one_epoch[@]}" --balanced-training \
    --teacher pages-minilm-all --from pages-minilm-all
[[ -e bio ]] || tvtropes-books export by-work --to bio --out bio
[[ -e pages-stock.json ]] || python "$root/examples/token_classifier.py" bio stock.jsonl --steps 400
evaluate_run pages-stock stock.jsonl by-work
run_benchmark hiding hiding pages-minilm-all by-work --split test
for genres in none vector append; do
    train_and_evaluate "pages-genres-$genres" by-work baseline minilm "${one_epoch[@]}" --balanced-training --limit 8000 \
        --genres $genres
done

evaluate_run known pages-minilm-all by-work --known by-work
[[ -e shuffled ]] || python -m benchmarks.known shuffle by-work shuffled
evaluate_run known-shuffled pages-minilm-all by-work --known shuffled

evaluate_run reviews-tagger pages-minilm-all "$reviews"
train_run reviews-adapted baseline adapt --data by-work --from pages-minilm-all --background "$reviews/train.csv" \
    --validation-limit 1000
evaluate_run reviews-adapted reviews-adapted "$reviews"
train_and_evaluate reviews-labelled "$reviews" baseline minilm-tagger --from pages-minilm-all
train_and_evaluate reviews-alone "$reviews" baseline minilm-tagger

train_and_evaluate movies-linear "$movies" baseline linear
train_and_evaluate movies-han "$movies" baseline han
train_and_evaluate movies-roberta "$movies" baseline roberta --freeze 2
train_run movies-minilm baseline minilm --data "$movies" --epochs 1
train_and_evaluate movies-blend-sentence-only "$movies" blend movies-roberta movies-minilm movies-han movies-linear

# Ablate transfer and trope names: the same training from three initializations.
deeper=(baseline tagger --freeze 3 --learning-rate 6e-5 --trope-dropout 0.1)
[[ -e pages-pretrained/metrics.json ]] || tvtropes-books pretrain --data by-work --exclude "$movies" \
    --limit 8000 --freeze 3 --learning-rate 1e-4 --batch-size 16 --out pages-pretrained
train_and_evaluate movies-no-transfer "$movies" "${deeper[@]}"
evaluate_run movies-no-transfer-no-trope movies-no-transfer "$movies" --no-trope
train_and_evaluate movies-pretrained "$movies" "${deeper[@]}" --from pages-pretrained
train_and_evaluate movies-transfer-deeper "$movies" "${deeper[@]}" --from pages-tagger-roberta

large=(baseline tagger --freeze 12 --trope-dropout 0.1 --no-descriptions)
train_run pages-lone-large "${large[@]}" --data by-work --exclude "$movies" --model FacebookAI/roberta-large \
    --lone-sentences --balanced-training --limit 28000 --validation-limit 300 --epochs 1
evaluate_run movies-transfer-only pages-lone-large "$movies"
train_run movies-transfer-large "${large[@]}" --data "$movies" --from pages-lone-large --learning-rate 3e-5
train_run movies-modernbert-large "${large[@]}" --data "$movies" --model answerdotai/ModernBERT-large --epochs 1 \
    --learning-rate 6e-5
train_run movies-linear-trope baseline linear --data "$movies" --trope
train_and_evaluate movies-blend-large "$movies" blend movies-transfer-large movies-modernbert-large movies-linear-trope

# Fidelity, speed and memory. The machine should be idle.
run_benchmark build-fidelity fidelity "$pages" by-work
run_benchmark build-speed build "$pages"
run_benchmark dump-speed dumps "$pages" dumps
run_benchmark predict-speed predict pages-minilm-all pages-student by-work
run_benchmark known-speed known speed pages-minilm-all by-work
run_benchmark corpus-size corpora size by-work/train.jsonl --reviews 57400 574000
export OMP_NUM_THREADS=1
run_benchmark training-speed training "$movies" --limit 1920 --float32 --grouped-only
run_benchmark goodreads-memory-minilm goodreads_memory goodreads
