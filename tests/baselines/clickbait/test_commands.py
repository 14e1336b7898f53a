import json
import shutil

import pytest
from safetensors.torch import load_file

from tests.baselines.clickbait.support import (
    FILLER,
    REASON,
    get_error,
    get_output,
    make_post,
    predict_records,
    read_files,
)
from tests.baselines.tiny import write_json_lines
from tvtropes_baselines.clickbait.data import split_posts
from tvtropes_baselines.clickbait.posts import MAX_CHARACTERS, TYPES, Post
from tvtropes_baselines.clickbait.recipes import STRATEGIES
from tvtropes_baselines.clickbait.spoiler import Spoiler
from tvtropes_books import UserError

pytestmark = pytest.mark.slow

NEW_POSTS = [make_post(number) for number in range(500, 512)]


def remove_labels(post):
    return {name: post[name] for name in ("uuid", "postText", "targetParagraphs")}


def test_trained_run_predicts_unlabelled_posts(clickbait_run, tmp_path):
    records = predict_records(
        clickbait_run, write_json_lines(tmp_path / "posts.jsonl", map(remove_labels, NEW_POSTS))
    )
    predictions = write_json_lines(tmp_path / "run.jsonl", records)
    gold = write_json_lines(tmp_path / "gold", NEW_POSTS)
    scores = json.loads(get_output("score", predictions, "--gold", gold, "--json"))
    assert scores["balanced_accuracy"] == 1
    assert min(row["bleu"] for row in scores["by_type"].values()) > 0.7
    for record, post in zip(records, NEW_POSTS, strict=True):
        assert record["uuid"] == post["uuid"]
        paragraphs = post["targetParagraphs"]
        for segment, position in zip(record["spoiler"].split("\n"), record["spoilerPositions"], strict=True):
            start, end = (
                sum(len(text) + 1 for text in paragraphs[:index]) + offset for index, offset in position
            )
            assert segment == " ".join(paragraphs)[start:end]


def test_spoiler_class_predicts_and_validates_strategies(clickbait_run):
    post = Post("Guess who took the lamp 7", (FILLER[0], "It was the heron after all.", *FILLER[1:3]))
    assert next(Spoiler(clickbait_run).predict([post]))["spoiler"] == "heron"
    with pytest.raises(UserError, match="ranked, sentence, retry, raw"):
        Spoiler(clickbait_run, passage="sentences")


def test_gold_types_are_used_only_on_request(clickbait_run, tmp_path):
    file = write_json_lines(tmp_path / "posts.jsonl", [make_post(0) | {"tags": ["passage"]}])
    assert predict_records(clickbait_run, file)[0]["spoilerType"] == "phrase"
    assert predict_records(clickbait_run, file, "--types-from-file")[0]["spoilerType"] == "passage"
    assert (
        predict_records(clickbait_run, "-", "--type", "multi", input=file.read_text())[0]["spoilerType"]
        == "multi"
    )
    write_json_lines(file, [remove_labels(make_post(0))])
    assert 'line 1: no "tags"' in get_error("predict", clickbait_run, file, "--types-from-file")


@pytest.mark.parametrize(
    ("separator", "encoding"), [("\n", "utf-8-sig"), ("\r\n\r\n", "utf-16"), ("\r\n", "cp1252")]
)
def test_windows_encodings_and_line_endings(clickbait_run, tmp_path, separator, encoding):
    text, paragraphs = "Guess who took the lamp 7", [FILLER[0], "It was the heron after all.", *FILLER[1:3]]
    (article := tmp_path / "article.txt").write_bytes(separator.join([*paragraphs, ""]).encode(encoding))
    (record,) = predict_records(clickbait_run, article, "--post", text)
    assert (record["spoiler"], record["spoilerPositions"]) == ("heron", [[[1, 11], [1, 16]]])

    items = ["1. Oil the café’s lamp", "2. Dust — twice", "3. Cover it…"]
    article.write_bytes(separator.join(items).encode(encoding))
    post = json.dumps({"uuid": "é", "postText": text, "targetParagraphs": items}, ensure_ascii=False)
    (posts := tmp_path / "posts.jsonl").write_bytes((post + separator).encode(encoding))
    for source in ([article, "--post", text], [posts]):
        assert predict_records(clickbait_run, *source, "--type", "multi")[0]["spoiler"] == "\n".join(items)


@pytest.mark.parametrize(("spoiler_type", "strategy"), [(t, s) for t in TYPES for s in STRATEGIES[t]])
def test_empty_and_non_english_posts_get_a_record(clickbait_run, tmp_path, spoiler_type, strategy):
    articles = [
        [],
        None,
        ["", " ", None],
        ["\u200b"],
        "Die Lampe nahm der Otter.",
        ["水獺がランプを取った。"],
        ["[SEP] ."],
    ]
    posts = [
        {
            "uuid": index,
            "postText": [None, "誰が?"][index % 2],
            "targetTitle": None,
            "targetParagraphs": article,
        }
        for index, article in enumerate(articles)
    ]
    file = write_json_lines(tmp_path / "posts.jsonl", posts)
    records = predict_records(clickbait_run, file, "--type", spoiler_type, f"--{spoiler_type}", strategy)
    assert [record["uuid"] for record in records] == list(range(len(posts)))
    assert [(record["spoiler"], record["spoilerPositions"]) for record in records[:3]] == [("", [])] * 3
    assert all(record["spoiler"] for record in records[4:])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"uuid": "post-0"}, "the uuid 'post-0' is already on line 1"),
        ({"uuid": None}, 'no "uuid"'),
        ({"postText": {"text": "Who?"}}, '"postText" must be a'),
        ({"targetParagraphs": ["x" * MAX_CHARACTERS]}, "the article is too long"),
    ],
)
def test_invalid_line_is_reported_before_any_output(clickbait_run, tmp_path, overrides, message):
    file = write_json_lines(tmp_path / "posts.jsonl", [make_post(0), make_post(1) | overrides])
    assert f"posts.jsonl, line 2: {message}" in get_error("predict", clickbait_run, file)


@pytest.mark.parametrize(
    ("recipe", "extractor", "classifier"),
    [
        ("distilbert", "distilbert", "xlnet"),
        ("roberta-base", "deberta-v2", "deberta-v2"),
        ("roberta-large", "roberta", "xlnet"),
    ],
)
def test_paper_recipes_train_and_store_their_strategies(
    train_arguments, tmp_path, tiny_encoder, recipe, extractor, classifier
):
    models = ["--model", tiny_encoder(extractor), "--type-model", tiny_encoder(classifier)]
    get_output(
        *train_arguments, "--recipe", recipe, *models, *["--read-article"] * (recipe == "roberta-large")
    )
    file = write_json_lines(tmp_path / "posts.jsonl", [make_post(1) | {"targetParagraphs": [REASON]}])
    assert predict_records(tmp_path / "run", file)[0]["spoilerType"] in TYPES
    assert predict_records(tmp_path / "run", file, "--types-from-file")[0]["spoiler"] == REASON


def test_untuned_run_keeps_pretrained_weights(train_arguments, tmp_path, tiny_encoder):
    get_output(*train_arguments, "--untuned", "--only", "spoilers")
    before, after = (
        load_file(f / "model.safetensors") for f in (tiny_encoder("bert"), tmp_path / "run/spoilers/encoder")
    )
    assert all(before[name].equal(after[f"bert.{name}"]) for name in before if "pooler" not in name)


@pytest.mark.parametrize(
    ("overrides", "option", "message"),
    [
        ({"tags": ["phrase"]}, [], "a classifier needs two types"),
        ({"spoiler": ["not there"]}, [], "no training post has a spoiler that is in its article"),
        ({"spoiler": None}, [], 'line 1: no "spoiler"'),
        ({"spoilerPositions": [[1, 2]]}, [], 'line 1: each of "spoilerPositions"'),
        ({"targetParagraphs": []}, ["--read-article"], "have no article"),
        ({"postText": ["The same"]}, [], "at least two different posts"),
    ],
)
def test_invalid_training_data_creates_no_run(train_arguments, tmp_path, overrides, option, message):
    file = write_json_lines(tmp_path / "bad.jsonl", [post | overrides for post in NEW_POSTS])
    assert message in get_error(*train_arguments, "--data", file, *option)
    assert not (tmp_path / "run").exists()


def test_split_groups_duplicates_and_drops_excluded_posts(tmp_path):
    posts = [make_post(number) for number in range(41)]
    copies = [
        post | {"uuid": f"copy-{index}", "postText": post["postText"][0].upper()}
        for index, post in enumerate(posts)
    ]
    excluded = posts[0] | {"postText": posts[0]["postText"][0] + "!"}
    files = (
        write_json_lines(tmp_path / "all", posts + copies),
        write_json_lines(tmp_path / "test", [excluded]),
    )
    split = split_posts(files[0], spoilers=True, exclude=files[1])
    assert (len(split.train), len(split.held_out)) == (72, 8)
    assert not {post.text.lower() for post in split.train} & {post.text.lower() for post in split.held_out}


def test_corrupt_or_newer_run_is_rejected(clickbait_run, tmp_path):
    run = shutil.copytree(clickbait_run, tmp_path / "run")
    file = write_json_lines(tmp_path / "posts", NEW_POSTS)
    assert "not a finished clickbait run" in get_error("predict", tmp_path, file)
    (run / "types/weights.safetensors").write_bytes(b"truncated")
    assert "weights.safetensors: cannot be read" in get_error("predict", run, file)
    settings = run / "spoilers/settings.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"format_version": 99}))
    assert "Upgrade tvtropes-books" in get_error("predict", run, file)


@pytest.mark.parametrize("option", ["--data", "--exclude", "--model", "--type-model"])
def test_training_never_replaces_an_input(train_arguments, clickbait_run, tmp_path, option):
    run = shutil.copytree(clickbait_run, tmp_path / "run")
    posts = write_json_lines(run / "spoilers/predictions.jsonl", NEW_POSTS)
    source = run / "spoilers/encoder" if "model" in option else posts
    files = read_files(run)
    assert "--out" in get_error(*train_arguments, "--overwrite", option, source)
    assert read_files(run) == files


def test_training_keeps_permissions_of_run_directory(train_arguments, clickbait_run, tmp_path):
    run = shutil.copytree(clickbait_run, tmp_path / "run")
    for directory in (run, run / "types"):
        directory.chmod(0o700)
    get_output(*train_arguments, "--overwrite", "--only", "types")
    assert [directory.stat().st_mode & 0o777 for directory in (run, run / "types")] == [0o700, 0o700]
