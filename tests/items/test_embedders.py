import json
import pickle
import shutil
import sys

import corpus
import numpy as np
import pytest

import discrepant as dt
from discrepant._table.items.embedder import Embedder

QUICK = {"n_resamples": 199, "rng": 0, "n_jobs": 1}
WORDS = ["?", *corpus.FILLERS, *(word for own in corpus.TOPICS.values() for word in own)]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 16)).astype(np.float32)
TEXTS = ["parcel", "why is my invoice not with the courier", "please reset my password", "Help unknown"]


def tokens(text):
    return TABLE[[WORDS.index(word) if word in WORDS else 0 for word in text.split()]]


def bag(texts):
    return [tokens(text).mean(axis=0) for text in texts]


@pytest.fixture
def model(tmp_path):
    """The folder of a model that looks each word up in `TABLE`. Call it with its files of settings."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    helper, kinds = onnx.helper, onnx.TensorProto
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "words",
        [
            helper.make_tensor_value_info(name, kinds.INT64, ["n", "t"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("last_hidden_state", kinds.FLOAT, ["n", "t", 16])],
        [onnx.numpy_helper.from_array(TABLE, "table")],
    )
    folder = tmp_path / "model"
    (folder / "1_Pooling").mkdir(parents=True)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)]),
        folder / "model.onnx",
    )
    vocabulary = {"type": "WordPiece", "vocab": {word: i for i, word in enumerate(WORDS)}, "unk_token": "?"}
    vocabulary |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": vocabulary,
    }

    def with_files(files=()):
        for name, content in {"tokenizer.json": tokenizer, **dict(files)}.items():
            (folder / name).write_text(json.dumps(content))
        return folder

    return with_files


def stages(*names):
    return [
        {"type": f"sentence_transformers.models.{name}", "path": f"{i}_{name}"}
        for i, name in enumerate(names)
    ]


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_mean_tokens": True}, lambda own: own.mean(axis=0)),
        (
            {"pooling_mode_cls_token": True, "pooling_mode_max_tokens": True},
            lambda own: np.r_[own[0], own.max(axis=0)],
        ),
        ({"pooling_mode": "lasttoken"}, lambda own: own[-1]),
    ],
)
def test_the_models_own_pooling_and_limit_are_followed(model, pooling, expected):
    files = {"modules.json": stages("Transformer", "Pooling"), "1_Pooling/config.json": pooling}
    folder = model(files | {"sentence_bert_config.json": {"max_seq_length": 5, "do_lower_case": True}})
    wanted = [expected(tokens(text.lower())[:5]) for text in TEXTS]
    np.testing.assert_allclose(Embedder.of(folder).texts(TEXTS), wanted, atol=1e-6)


def pooled(mode, **more):
    pooling = {"pooling_mode": mode, **more}
    return {"modules.json": stages("Transformer", "Pooling"), "1_Pooling/config.json": pooling}


PROMPT = {"config_sentence_transformers.json": {"prompts": {"q": "why is "}, "default_prompt_name": "q"}}
LEFT = {"tokenizer_config.json": {"truncation_side": "left", "model_max_length": 3}}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (pooled("mean") | PROMPT, lambda text: tokens(f"why is {text}").mean(axis=0)),
        (pooled("mean", include_prompt=False) | PROMPT, lambda text: tokens(text).mean(axis=0)),
        (pooled("mean") | LEFT, lambda text: tokens(text)[-3:].mean(axis=0)),
        (
            pooled("mean") | {"config.json": {"model_type": "xlm-roberta", "max_position_embeddings": 5}},
            lambda text: tokens(text)[:3].mean(axis=0),
        ),
    ],
)
def test_the_prompt_and_the_cut_of_long_texts_are_the_models_own(model, files, expected):
    np.testing.assert_allclose(Embedder.of(model(files)).texts(TEXTS), list(map(expected, TEXTS)), atol=1e-6)


def test_a_model_that_lists_no_stages_gets_the_normalised_mean_and_runs_none_of_its_code(model):
    folder = model({"config.json": {"auto_map": {"AutoModel": "custom.Model"}}})
    (folder / "custom.py").write_text("raise SystemExit('code from the model was run')")
    embedder = Embedder.of(folder)
    wanted = bag(TEXTS) / np.linalg.norm(bag(TEXTS), axis=1, keepdims=True)
    np.testing.assert_allclose(embedder.texts(TEXTS), wanted, atol=1e-6)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(embedder)).texts(TEXTS), embedder.texts(TEXTS))


def test_an_export_on_the_hub_takes_the_settings_of_its_original(model, tmp_path, monkeypatch):
    folders = {
        "exporter/model": model({"config.json": {"_name_or_path": "author/model"}}),
        "author/model": tmp_path,
    }
    (tmp_path / "modules.json").write_text(json.dumps(stages("Transformer", "Pooling")))
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode": "mean"}')
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 2}')
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: folders[name])
    wanted = [tokens(text)[:2].mean(axis=0) for text in TEXTS]
    np.testing.assert_allclose(Embedder.of("exporter/model").texts(TEXTS), wanted, atol=1e-6)


def test_the_command_embeds_with_a_folder(model, tmp_path, cli):
    rng = np.random.default_rng(0)
    (tmp_path / "x.txt").write_text("\n".join(corpus.usual(rng, 60)))
    (tmp_path / "y.txt").write_text("\n".join(corpus.texts(rng, ["login"] * 60)))
    run = cli("compare", tmp_path / "x.txt", tmp_path / "y.txt", "--embed", model(), "--fail-if-different")
    assert run.exit_code == 3 and "more '" in run.stdout


def test_a_faulty_model_gets_one_clear_message(model, tmp_path):
    def refusal(embed):
        with pytest.raises(dt.InputError) as caught:
            dt.compare(TEXTS, TEXTS, text=0, embed=embed)
        return str(caught.value)

    assert "which is missing" in refusal(model({"modules.json": stages("Transformer", "Pooling", "Dense")}))
    assert "needs 'Dense'" in refusal(model({"1_Pooling/config.json": {"pooling_mode": "mean"}}))
    (model() / "model.onnx").write_text("version https://git-lfs")
    assert "cannot be loaded" in refusal(model())
    assert "has no onnx/model.onnx" in refusal(tmp_path)
    assert "neither a folder nor the name" in refusal("./no/such/folder")


def test_no_network_gets_one_clear_message(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(hub, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(
        dt.InputError, match=r"no such model could be fetched.*Check the name and the network"
    ):
        dt.compare(TEXTS, TEXTS, text=0, embed="owner/model")


def test_a_function_sees_each_text_once_in_batches_of_like_length():
    rng, calls = np.random.default_rng(0), []
    x, y = corpus.usual(rng, 100), corpus.texts(rng, ["login"] * 100)

    def counted(texts):
        calls.append(texts)
        return bag(texts)

    assert dt.compare(x + y[:20], y + x[:20], embed=counted, **QUICK).reject
    assert [text for call in calls for text in call] == sorted({*x, *y}, key=lambda text: (len(text), text))
    assert max(map(len, calls)) == 64


@pytest.mark.parametrize(
    ("embed", "message"),
    [
        (lambda texts: np.ones(len(texts)), r"returned float64 of shape \(4,\)"),
        (lambda texts: np.ones((1, 3)), "a row for each item"),
        (lambda texts: np.full((len(texts), 3), np.nan), "NaN or infinity for 'parcel'"),
        (3, "not int"),
    ],
)
def test_a_faulty_function_is_refused(embed, message):
    with pytest.raises(dt.InputError, match=message):
        dt.compare(TEXTS, TEXTS, text=0, embed=embed)


def test_an_embedder_with_nothing_to_embed_is_refused():
    with pytest.raises(dt.InputError, match="nothing to embed"):
        dt.compare([1.5, 2, 3], [4.5, 5, 6], embed=bag)


def test_without_a_named_model_nothing_that_downloads_is_needed(monkeypatch):
    for name in ("huggingface_hub", "onnxruntime", "tokenizers"):
        monkeypatch.setitem(sys.modules, name, None)
    assert dt.compare(TEXTS * 3, TEXTS * 3, text=0, **QUICK).pvalue == 1
    with pytest.raises(ImportError, match=r"discrepant\[embed\]"):
        dt.compare(TEXTS, TEXTS, text=0, embed="owner/model")


def test_a_saved_monitor_remembers_its_model(model, tmp_path, cli):
    rng, state = np.random.default_rng(0), tmp_path / "state"
    (tmp_path / "x.txt").write_text("\n".join(corpus.usual(rng, 60)))
    (tmp_path / "y.txt").write_text("\n".join(corpus.texts(rng, ["login"] * 30)))
    assert (
        cli("monitor", "--reference", tmp_path / "x.txt", "--state", state, "--embed", model()).exit_code == 0
    )
    model().rename(tmp_path / "moved")
    assert "model' is neither a folder nor" in cli("monitor", tmp_path / "y.txt", "--state", state).stderr
    assert dt.load(state, embed=tmp_path / "moved").update(tmp_path / "y.txt").alarm


def vectors_of(state):
    embedder = dt.load(state)._baseline.settings.embedder
    vectors = embedder.texts(TEXTS)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(embedder.function))(TEXTS), vectors)
    return vectors


def test_a_saved_monitor_keeps_its_pooling_and_refuses_other_weights(model, tmp_path):
    state, folder = tmp_path / "state", model(pooled("mean"))
    dt.Monitor(TEXTS * 5, text=0, embed=folder).save(state)
    model(pooled("cls"))
    np.testing.assert_allclose(vectors_of(state), bag(TEXTS), atol=1e-6)
    graph = folder / "model.onnx"
    graph.write_bytes(graph.read_bytes().replace(TABLE.tobytes(), (-TABLE).tobytes()))
    with pytest.raises(dt.InputError, match="not the model that this monitor was started with"):
        vectors_of(state)


def test_a_saved_monitor_keeps_its_revision_and_what_cannot_be_fetched_is_an_error(
    model, tmp_path, monkeypatch
):
    def download(name, revision=None, **_):
        if (name, revision) not in hub:
            raise ConnectionError("no network")
        return hub[name, revision]

    first = shutil.copytree(model({"config.json": {"_name_or_path": "author/model"}}), tmp_path / "c0ffee")
    hub, state = {("exporter/model", None): first}, tmp_path / "state"
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(dt.InputError, match="takes its pooling from 'author/model'"):
        dt.Monitor(TEXTS * 5, text=0, embed="exporter/model").save(state)
    hub["author/model", None] = model(pooled("lasttoken"))
    dt.Monitor(TEXTS * 5, text=0, embed="exporter/model").save(state)

    hub = {("exporter/model", None): model(pooled("cls"))}
    with pytest.raises(dt.InputError, match="revision 'c0ffee' could not be fetched"):
        vectors_of(state)
    hub["exporter/model", "c0ffee"] = first
    np.testing.assert_allclose(vectors_of(state), [tokens(text)[-1] for text in TEXTS], atol=1e-6)
