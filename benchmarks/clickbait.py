"""Compare the throughput of clickbait spoiling with the paper's method, on the same weights and gold types:

    python -m benchmarks.clickbait RUN LABELLED_POSTS [--posts N]

The paper calls the question-answering pipeline with its defaults (float32, windows of 384 tokens with an
overlap of 128, batch size 1), once per post and again for each segment of a multi spoiler. transformers 5
has no such pipeline, so it is reimplemented here. Loading the model is not timed.
"""

import argparse
import json
import random
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import torch

from tvtropes_baselines.clickbait.bleu import compute_bleu
from tvtropes_baselines.clickbait.decoding.lists import MAX_SEGMENTS
from tvtropes_baselines.clickbait.decoding.post_processing import decode_paper_spoilers
from tvtropes_baselines.clickbait.modeling.encoding import encode_article
from tvtropes_baselines.clickbait.modeling.networks import SpanNetwork
from tvtropes_baselines.clickbait.posts import MULTI, PASSAGE, PHRASE, read_posts
from tvtropes_baselines.clickbait.spoiler import SPOILER_SUBMODEL, Spoiler
from tvtropes_baselines.modeling import devices

# Of the paper's two passage strategies, "sentence" is the faster: it runs the model only once.
STRATEGY_BY_TYPE = {PHRASE: "five-words", PASSAGE: "sentence", MULTI: "raw"}


class PipelineNetwork(SpanNetwork):
    """A span network that scores one window at a time without autocast, as the pipeline does."""

    @torch.no_grad()
    def predict_logits(self, windows):
        batches = (devices.to_device(self.tokenizer.collate([w]), self.head.weight.device) for w in windows)
        return [self.compute_logits(**batch)[0].cpu().numpy() for batch in batches]


def extract_paper_spoiler(network, post):
    """Return the spoiler segments of `post`, rescoring the complete remaining article for each segment."""
    segments, post = [], replace(post, title="")
    for _ in range(MAX_SEGMENTS if post.type == MULTI else 1):
        encoded = encode_article(network, post, rewrite=False)
        if not (spans := decode_paper_spoilers(network, [encoded], {0: STRATEGY_BY_TYPE[post.type]})[0]):
            break
        segments.append(encoded.article.get_source_text(spans[0]))
        start, end = encoded.article.expand_to_sentences(spans[0])
        post = replace(post, paragraphs=(encoded.article.text[:start] + encoded.article.text[end:],))
    return segments


def measure_method(extract_spoilers, posts):
    """Return the throughput and the mean BLEU of `extract_spoilers` on `posts`, after a warm-up call."""
    list(
        extract_spoilers([replace(posts[0], type=PHRASE, paragraphs=("A first call. It warms the caches.",))])
    )
    start_time = time.perf_counter()
    spoilers = list(extract_spoilers(posts))
    seconds = time.perf_counter() - start_time
    scores = [compute_bleu(spoiler, post.spoiler) for spoiler, post in zip(spoilers, posts, strict=True)]
    return {"posts_per_second": round(len(posts) / seconds, 3), "bleu": round(fmean(scores), 3)}


def measure_paper_method(network, posts):
    """Measure `extract_paper_spoiler` with `network` on `posts`."""
    return measure_method(partial(map, partial(extract_paper_spoiler, network)), posts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="a clickbait run directory")
    parser.add_argument("file", type=Path, help="labelled posts, as JSON Lines")
    parser.add_argument("--posts", type=int, default=24, help="the size of the random sample")
    options = parser.parse_args()
    posts = list(read_posts(options.file, types=True, spoilers=True))
    posts = random.Random(0).sample(posts, min(options.posts, len(posts)))
    directory, device = options.run / SPOILER_SUBMODEL, devices.get_best_device()

    spoiler = Spoiler(options.run)
    results = {
        "default": measure_method(lambda batch: ([r["spoiler"]] for r in spoiler.predict(batch)), posts)
    }
    network = PipelineNetwork.load(directory, window=384, overlap=128)
    if network.encoder.dtype == torch.bfloat16:
        results["paper, in bfloat16"] = measure_paper_method(network, posts)
    network = PipelineNetwork(directory / "encoder", window=384, overlap=128).to(device)
    results["paper"] = measure_paper_method(network, posts)

    counts = {"posts": len(posts), "multi": sum(post.type == MULTI for post in posts)}
    print(json.dumps({**counts, "hardware": devices.describe_device(device), **results}, indent=2))


if __name__ == "__main__":
    main()
