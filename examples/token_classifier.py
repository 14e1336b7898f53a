"""Train a stock transformers token classifier on the BIO export, and write predictions for `evaluate`.

    tvtropes-books export data/ --to bio
    python examples/token_classifier.py exports/bio predictions.jsonl
    tvtropes-books evaluate predictions.jsonl --data data/

It requires `datasets`, and imports nothing from this project.
"""

import argparse
import json
import tempfile
from itertools import groupby
from pathlib import Path

import torch
from datasets import load_dataset
from transformers import (
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
    set_seed,
)

NO_LABEL = -100  # the ignore_index of the loss


def encode_rows(rows, tokenizer):
    """Tokenize a batch of `rows`, and label only the first subword of each word."""
    encoded = tokenizer(rows["tokens"], is_split_into_words=True, truncation=True)
    encoded["words"] = [encoded.word_ids(index) for index in range(len(rows["tokens"]))]
    encoded["labels"] = [
        [
            NO_LABEL if word in (None, previous) else tags[word]
            for previous, word in zip([None, *words], words, strict=False)
        ]
        for words, tags in zip(encoded["words"], rows["ner_tags"], strict=True)
    ]
    return encoded


def decode_sentence(row, logits):
    """Convert the `logits` of `row` to the output format of `predict`, max-pooling the word probabilities."""
    probabilities = (1 - logits.softmax(-1)[:, 0]).tolist()
    scores = [0.0] * len(row["tokens"])  # truncated words keep this score
    for word, label, probability in zip(row["words"], row["labels"], probabilities, strict=False):
        if label != NO_LABEL:
            scores[word] = probability
    spans = []
    for is_spoiler, group in groupby(zip(scores, row["offsets"], strict=True), lambda pair: pair[0] >= 0.5):
        if is_spoiler:
            offsets = [pair[1] for pair in group]
            spans.append([offsets[0][0], offsets[-1][1]])
    return {"text": row["text"], "probability": max(scores), "spans": spans}


def predict_entries(model, collator, rows):
    """Yield a prediction for each entry. An entry's `rows` are consecutive, and numbered from 0."""
    entries = []
    for row in rows:
        if row["sentence"] == 0:
            entries.append([])
        entries[-1].append(row)
    model.eval()
    for entry in entries:
        batch = collator([{name: row[name] for name in ("input_ids", "attention_mask")} for row in entry])
        with torch.inference_mode():
            logits = model(**batch.to(model.device)).logits
        yield {"id": entry[0]["id"], "sentences": list(map(decode_sentence, entry, logits))}


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("export", help="the directory that `export --to bio` wrote")
    parser.add_argument("predictions", type=Path, help="where to write the test split's predictions")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=600, help="optimizer steps, of 32 sentences each")
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    options = parser.parse_args(arguments)

    set_seed(0)
    dataset = load_dataset(options.export)
    tags = dataset["train"].features["ner_tags"].feature.names
    model = AutoModelForTokenClassification.from_pretrained(options.model, id2label=dict(enumerate(tags)))
    tokenizer = AutoTokenizer.from_pretrained(options.model, add_prefix_space=True)
    collator = DataCollatorForTokenClassification(tokenizer)
    train, test = (
        dataset[split].map(encode_rows, batched=True, fn_kwargs={"tokenizer": tokenizer})
        for split in ("train", "test")
    )
    with tempfile.TemporaryDirectory() as directory:
        settings = TrainingArguments(
            directory,
            max_steps=options.steps,
            learning_rate=options.learning_rate,
            per_device_train_batch_size=32,
            train_sampling_strategy="group_by_length",
            save_strategy="no",
        )
        Trainer(model, settings, collator, train).train()
    with options.predictions.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in predict_entries(model, collator, test))


if __name__ == "__main__":
    main()
