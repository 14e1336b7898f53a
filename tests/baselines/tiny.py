"""Tiny random encoders in local directories, and synthetic corpora with a rule that they can learn."""

import csv
import gzip
import json
import random
import string
from pathlib import Path

from tvtropes_books import Entry, Sentence, Span
from tvtropes_books.dataset.rows import to_paper_row, to_row

NAMES = ["ann", "bob", "cid", "dee"]
FILLER = ["walks", "sings", "home", "slowly", "today", "again", "the", "garden", "with", "tea"]
GENRE_WORDS = [
    "children",
    "comics",
    "fantasy",
    "fiction",
    "history",
    "mystery",
    "fact",
    "poetry",
    "romance",
    "youth",
]
WORDS = [*NAMES, *FILLER, *GENRE_WORDS, "dies", "twist", "reveal", "gag"]

# Recipe overrides with which a tiny encoder fits a synthetic corpus in a second or two.
FAST_SETTINGS = {"epochs": 4, "learning_rate": 5e-3, "batch_size": 16, "mixed_precision": False}


def make_encoder(directory, family="bert", dropout=0.0, quirk=None):
    """Save a random two-layer encoder in `directory`. RoBERTa and ModernBERT get a byte-level tokenizer.

    `quirk="gamma"` names the layer norm weights as Google's BERT checkpoint does. `quirk="transposed"` stores
    matrices in column-major order, as checkpoints converted from TensorFlow may.
    """
    import torch
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    if family == "xlnet":
        sizes = {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64, "dropout": dropout}
    else:
        sizes |= {"intermediate_size": 64, "max_position_embeddings": 66}
    if family == "modernbert":
        sizes |= {"cls_token_id": 0, "bos_token_id": 0, "sep_token_id": 2, "eos_token_id": 2}
    elif family != "xlnet":
        sizes |= {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    if family in ("albert", "electra"):
        sizes["embedding_size"] = 24
    if family == "deberta-v2":  # as DeBERTa-v3 is set up
        sizes |= {"relative_attention": True, "position_buckets": 16, "position_biased_input": False}
        sizes |= {"pos_att_type": ["p2c", "c2p"], "share_att_key": True, "norm_rel_ebd": "layer_norm"}
    directory = Path(directory)
    vocabulary_size, pad_id = _save_tokenizer(directory, family)
    config = transformers.AutoConfig.for_model(
        family, vocab_size=vocabulary_size, pad_token_id=pad_id, initializer_range=0.05, **sizes
    )
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config)
    model.save_pretrained(directory)
    if quirk:
        weights = model.state_dict()
        if quirk == "gamma":
            names = (
                n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta") for n in weights
            )
            weights = dict(zip(names, weights.values(), strict=True))
        else:
            weights = {name: t.t().contiguous().t() for name, t in weights.items()}
        (directory / "model.safetensors").unlink()
        torch.save(weights, directory / "pytorch_model.bin")
    return str(directory)


def _save_tokenizer(directory, family):
    """Save a tokenizer for `family` in `directory`, and return its vocabulary size and padding id."""
    if family == "deberta-v2":
        return _save_sentencepiece_model(directory), 0
    factories = {
        "roberta": _make_byte_level_tokenizer,
        "modernbert": _make_byte_level_tokenizer,
        "xlnet": _make_xlnet_tokenizer,
    }
    tokenizer = factories.get(family, _make_word_piece_tokenizer)()
    tokenizer.save_pretrained(directory)
    return len(tokenizer), tokenizer.pad_token_id


def _save_sentencepiece_model(directory):
    """Save `spm.model`, which DeBERTa-v3 has instead of tokenizer.json, and return the vocabulary size."""
    from sentencepiece import SentencePieceTrainer

    directory.mkdir(parents=True, exist_ok=True)
    rng = random.Random(0)
    with (directory / "spm.model").open("wb") as file:
        SentencePieceTrainer.train(
            sentence_iterator=(" ".join(rng.choices(WORDS, k=8)) + "." for _ in range(200)),
            model_writer=file,
            vocab_size=100,
            hard_vocab_limit=False,
            minloglevel=2,
            pad_id=0,
            bos_id=1,
            eos_id=2,
            unk_id=3,
            pad_piece="[PAD]",
            bos_piece="[CLS]",
            eos_piece="[SEP]",
            unk_piece="[UNK]",
        )
    return 101  # with [MASK]


def _make_xlnet_tokenizer():
    from transformers import XLNetTokenizer

    special = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    pieces = [*(f"▁{word}" for word in WORDS), "▁", *string.ascii_letters, *string.punctuation]
    return XLNetTokenizer(vocab=[(piece, -1.0) for piece in special + pieces])


def _make_word_piece_tokenizer():
    from transformers import BertTokenizer

    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters, *string.punctuation]
    return BertTokenizer(vocab={token: index for index, token in enumerate(vocabulary)})


def _make_byte_level_tokenizer():
    from tokenizers import ByteLevelBPETokenizer
    from transformers import RobertaTokenizer

    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(
        [f" {word}" for word in WORDS] * 2,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        show_progress=False,
    )
    model = json.loads(trained.to_str())["model"]
    return RobertaTokenizer(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])


def make_sentence(rng, is_spoiler):
    """Return a random sentence. If `is_spoiler`, it contains the word "dies", which is its span."""
    words = [rng.choice(NAMES), *rng.choices(FILLER, k=rng.randint(4, 7))]
    if is_spoiler:
        words.insert(rng.randint(1, len(words)), "dies")
    text = " ".join(words) + "."
    return Sentence(text, (Span(text.index("dies"), text.index("dies") + 4),) if is_spoiler else ())


def make_entries(split, count):
    rng = random.Random(split)
    for index in range(count):
        work = f"Literature/{split.title()}{index % 12}"
        yield Entry(
            id=f"{split}{index}",
            page=f"https://example.org/pmwiki/pmwiki.php/{work}",
            work=work,
            trope=rng.choice(["Reveal", "Gag"]),
            sentences=tuple(make_sentence(rng, rng.random() < 0.3) for _ in range(rng.randint(1, 3))),
        )


def write_json_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def write_entries(directory, train_count=160):
    """Write train, validation and test splits in this project's dataset format."""
    for split, count in {"train": train_count, "validation": 40, "test": 40}.items():
        write_json_lines(directory / f"{split}.jsonl", map(to_row, make_entries(split, count)))
    return directory


def write_books(directory):
    """Write splits in the format of the published TV Tropes Books files."""
    for split, count in {"train": 160, "val": 40, "test": 40}.items():
        rows = (to_paper_row(to_row(entry)) for entry in make_entries(split, count))
        write_json_lines(directory / f"tvtropes_books-{split}.json.gz", rows)
    return directory


def write_movies(directory, leaky_whitespace=False, by_trope=False):
    """Write splits in the format of TV Tropes Movies.

    With `leaky_whitespace`, only spoilers have stray spaces. With `by_trope`, only tropes predict labels.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for split, count in {"train": 240, "dev1": 60, "dev2": 10, "test": 60}.items():
        rng = random.Random(split)
        with (directory / f"{split}.balanced.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["sentence", "spoiler", "verb", "page", "trope"])
            for index in range(count):
                label = index % 2 == 0
                text = make_sentence(rng, label and not by_trope).text
                if leaky_whitespace and label:
                    text = " " + text.replace(" ", "   ", 1).replace(".", " .")
                trope = "TheReveal" if label and by_trope else "TheGag"
                writer.writerow([text, label, True, f"{split}Show{index % 11}", trope])
    return directory


def write_goodreads(directory, reviews=300, by_genre=False):
    """Write Goodreads-format reviews and genres. With `by_genre`, only the genres predict the label."""
    rng = random.Random(0)
    rows = []
    for index in range(reviews):
        book = index % 30
        is_mystery = book % 3 == 0
        labels = [int(is_mystery and (by_genre or position == 0)) for position in range(rng.randint(1, 3))]
        sentences = [[label, make_sentence(rng, label and not by_genre).text] for label in labels]
        rows.append({"book_id": str(book), "has_spoiler": is_mystery, "review_sentences": sentences})
    votes = [{"mystery, thriller, crime": 9, "fiction": 1}, {"poetry": 7, "fiction": 2}, {}]
    write_json_lines(directory / "goodreads_reviews_spoiler.json.gz", rows)
    write_json_lines(
        directory / "goodreads_book_genres_initial.json.gz",
        ({"book_id": str(book), "genres": votes[book % 3]} for book in range(30)),
    )
    return directory
