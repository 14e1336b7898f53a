"""Synthetic posts, tiny encoders, command helpers, and a stub of a trained span network."""

import io
import json
import random

import numpy as np
import sentencepiece
import torch
from click.testing import CliRunner
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from tvtropes_baselines.clickbait.article import Article
from tvtropes_baselines.clickbait.modeling.windows import ArticleTokenizer
from tvtropes_baselines.clickbait.posts import Post
from tvtropes_books.cli import main

NOUNS = ["lamp", "boat", "kettle", "ladder", "clock", "piano"]
ANIMALS = ["otter", "badger", "heron", "weasel"]
FILLER = ["The morning was cold.", "Nobody came to town.", "Rain fell all day.", "The road was empty."]
REASON = "Cheap rusty bolts snapped under heavy snow."
LIST_ITEMS = ["1. Oil it", "2. Dust it", "3. Cover it"]


def make_post(number):
    """Return a labelled row whose type is phrase, passage or multi, by `number` modulo 3."""
    rng = random.Random(number)
    noun, spoiler_type = rng.choice(NOUNS), ("phrase", "passage", "multi")[number % 3]
    paragraphs = rng.sample(FILLER, 3)
    if spoiler_type == "phrase":
        post, spoiler = f"Guess who took the {noun}", [rng.choice(ANIMALS)]
        paragraphs.insert(rng.randrange(4), f"It was the {spoiler[0]} after all.")
    elif spoiler_type == "passage":
        post, spoiler = f"This is why the {noun} broke", [REASON]
        paragraphs.insert(rng.randrange(4), REASON)
    else:
        post, spoiler = f"Three ways to keep a {noun}", LIST_ITEMS
        paragraphs = [text for pair in zip(LIST_ITEMS, paragraphs, strict=True) for text in pair]
    return {
        "uuid": f"post-{number}",
        "postText": [f"{post} {number}"],
        "targetParagraphs": paragraphs,
        "spoiler": spoiler,
        "tags": [spoiler_type],
    }


TEXTS = [
    text for post in map(make_post, range(60)) for text in (*post["postText"], *post["targetParagraphs"])
]


def make_article(*paragraphs, title=""):
    return Article(Post("Guess who took the lamp", paragraphs, title))


def read_files(run, submodel="[st]*"):
    """Return the bytes of each file in the `submodel` directories of `run`, by relative path."""
    return {p.relative_to(run): p.read_bytes() for p in run.glob(f"{submodel}/**/*") if p.is_file()}


def invoke_clickbait(*arguments, **options):
    return CliRunner().invoke(main, ["clickbait", *map(str, arguments)], catch_exceptions=False, **options)


def get_output(*arguments, **options):
    """Run a `clickbait` command that must succeed, and return its standard output."""
    result = invoke_clickbait(*arguments, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def predict_records(run, file, *options, **invoke_options):
    return [
        json.loads(line) for line in get_output("predict", run, file, *options, **invoke_options).splitlines()
    ]


def get_error(*arguments):
    """Run a `clickbait` command that must fail without output, and return its standard error."""
    result = invoke_clickbait(*arguments)
    assert result.exit_code != 0
    assert not result.stdout
    return result.stderr


def make_tokenizer(pair="[CLS] $A [SEP] $B:1 [SEP]:1", has_type_ids=True):
    splitter = pre_tokenizers.BertPreTokenizer()
    text = " ".join(TEXTS)
    words = sorted({word for word, _ in splitter.pre_tokenize_str(text.lower()) if not word.isdigit()})
    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), splitter
    tokenizer.post_processor = processors.TemplateProcessing("$A", pair, [("[CLS]", 2), ("[SEP]", 3)])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_input_names=["input_ids", "attention_mask", *["token_type_ids"] * has_type_ids],
        **{f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep")},
    )


def write_sentencepiece_model(path, special_tokens):
    """Write a SentencePiece model, the only format in which some encoders publish their tokenizer."""
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=trained,
        vocab_size=100,
        hard_vocab_limit=False,
        minloglevel=2,
        **special_tokens,
    )
    path.write_bytes(trained.getvalue())


# As in microsoft/deberta-v3-base: no absolute position embeddings, and no token type embeddings.
DEBERTA_V3 = {
    "intermediate_size": 32,
    "relative_attention": True,
    "position_biased_input": False,
    "position_buckets": 16,
    "pos_att_type": "p2c|c2p",
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "type_vocab_size": 0,
}


def save_encoder(directory, architecture="bert"):
    """Save a random encoder. XLNet and DeBERTa get a SentencePiece model instead of tokenizer.json."""
    sizes = {"intermediate_size": 32, "max_position_embeddings": 64}
    if architecture == "xlnet":
        sizes = {"d_inner": 32, "d_head": 16}
        symbols = ["<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
        write_sentencepiece_model(directory / "spiece.model", {"control_symbols": symbols})
    elif architecture == "deberta-v2":
        sizes = DEBERTA_V3
        ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
        tokens = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
        write_sentencepiece_model(directory / "spm.model", ids | tokens)
    elif architecture == "roberta":
        make_tokenizer("[CLS] $A [SEP] [SEP] $B [SEP]", has_type_ids=False).save_pretrained(directory)
    else:
        make_tokenizer(has_type_ids=architecture == "bert").save_pretrained(directory)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model(architecture, vocab_size=128, pad_token_id=0, **shape, **sizes)
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(directory)
    return directory


class StubNetwork:
    """A span network that returns fixed start and end `scores` for each word, and counts its windows."""

    def __init__(self, scores, size=64):
        self.tokenizer = ArticleTokenizer(make_tokenizer(), size, overlap=4)
        self.table = np.full((len(self.tokenizer.pretrained), 4, 2), -8, dtype=np.float32)
        for word, word_scores in {"[CLS]": 0, **scores}.items():
            self.table[self.tokenizer.pretrained.vocab[word]] = word_scores
        self.scored_window_count = 0

    def predict_logits(self, windows):
        self.scored_window_count += len(windows)
        return [self.table[window.ids] for window in windows]
