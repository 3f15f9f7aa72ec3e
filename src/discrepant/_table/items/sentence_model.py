"""A sentence model on ONNX Runtime, with the pooling, normalisation and length limit that its files state."""

import json
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError, require_extra
from ..._report.text import listed, quoted
from ..._sources.local import first_line
from .model_files import EXAMPLE, ModelFiles, find_model, is_folder

_USUAL_LIMIT = 512  # tokens, for a model that states no limit
_STAGES = "Transformer", "Pooling", "Normalize"
_POOLED = "sentence_embedding"  # the output of a graph that holds every stage
_INPUT_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}

# Each takes states [text, token, dimension] without padding. Several are joined in this order.
_POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=1) / tokens.shape[1] ** 0.5,
    "weightedmean": lambda tokens: np.average(tokens, 1, np.arange(1, tokens.shape[1] + 1)),
    "lasttoken": lambda tokens: tokens[:, -1],
}
_SWITCHES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "weightedmean": "weightedmean_tokens",
}


class Recipe(NamedTuple):
    """The steps around the graph. A model that lists no stages gets the usual ones: the mean, normalised."""

    poolings: tuple[str, ...]
    normalised: bool
    limit: int
    lower_case: bool
    prompt: str
    other_stages: tuple[str, ...]

    @classmethod
    def of(cls, files: ModelFiles) -> "Recipe":
        stages = {stage["type"].split(".")[-1]: stage["path"] for stage in files.settings("modules.json")}
        pooling = files.settings(f"{stages.get('Pooling', '1_Pooling')}/config.json")
        # Older files have a switch for each way of pooling, and newer ones name those that are on.
        modes = pooling.get("pooling_mode") or [
            mode for mode in _POOLINGS if pooling.get(f"pooling_mode_{_SWITCHES.get(mode, mode)}")
        ]
        settings, prompts = map(
            files.settings, ("sentence_bert_config.json", "config_sentence_transformers.json")
        )
        limits = [
            files.settings("tokenizer_config.json").get("model_max_length"),
            files.settings("config.json").get("max_position_embeddings") or _USUAL_LIMIT,
        ]
        return cls(
            poolings=(modes,) if isinstance(modes, str) else tuple(modes or ["mean"]),
            normalised="Normalize" in stages or not stages,
            limit=int(settings.get("max_seq_length") or min(filter(None, limits))),
            lower_case=bool(settings.get("do_lower_case")),
            prompt=(prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), ""),
            other_stages=tuple(stage for stage in stages if stage not in _STAGES),
        )


class _Loaded(NamedTuple):
    recipe: Recipe
    tokenizer: Any
    session: Any
    output: str


class SentenceModel:
    """Call it on a list of texts. It loads at the first call, and pickles as its name."""

    def __init__(self, name: str, threads: int | None = None) -> None:
        require_extra("embed", "A named model")
        self.name = os.path.abspath(os.path.expanduser(name)) if is_folder(name) else name
        self.threads = threads

    def __reduce__(self) -> tuple[Any, ...]:
        return SentenceModel, (self.name, self.threads)

    @cached_property
    def _loaded(self) -> _Loaded:
        import onnxruntime
        from tokenizers import Tokenizer

        files, options = find_model(self.name), onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads or 0
        options.log_severity_level = 4  # its errors reach the user as exceptions
        try:
            recipe = Recipe.of(files)
            cut = {"max_length": recipe.limit, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
            tokenizer: Any = Tokenizer.from_str(
                json.dumps(files.settings("tokenizer.json") | {"padding": None, "truncation": cut})
            )
            if hasattr(tokenizer, "compile"):  # from tokenizers 1.0, which transformers may hold back
                tokenizer = tokenizer.compile()
            session = onnxruntime.InferenceSession(files.graph, options, ["CPUExecutionProvider"])
            outputs = [output.name for output in session.get_outputs()]
            loaded = _Loaded(recipe, tokenizer, session, _POOLED if _POOLED in outputs else outputs[0])
        except Exception as error:  # Neither library has a base class for its errors.
            raise self._refusal(f"cannot be loaded ({first_line(error)})") from None
        unknown = [*recipe.other_stages, *(mode for mode in recipe.poolings if mode not in _POOLINGS)]
        if unknown and loaded.output != _POOLED:
            raise self._refusal(f"needs {listed(unknown)}, which its ONNX graph lacks")
        if loaded.output == "logits":
            raise self._refusal("gives scores, not embeddings")
        return loaded

    def _refusal(self, fault: str) -> InputError:
        return InputError(
            f"The model {quoted(self.name, 200)} {fault}. Give a sentence model such as {EXAMPLE}, "
            "or in Python pass embed= a function."
        )

    def __call__(self, texts: list[str]) -> np.ndarray:
        recipe, tokenizer = self._loaded[:2]
        texts = [recipe.prompt + text for text in texts]
        encodings = tokenizer.encode_batch([text.lower() for text in texts] if recipe.lower_case else texts)
        ids = [encoding.ids or [0] for encoding in encodings]
        # Texts of one length need no padding, so none costs time or affects a vector.
        lengths = np.array([len(tokens) for tokens in ids])
        runs = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
        vectors = np.concatenate([self._run(np.array([ids[i] for i in run])) for run in runs])
        if recipe.normalised:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors[np.argsort(np.concatenate(runs))]

    def _run(self, ids: np.ndarray) -> np.ndarray:
        recipe, _, session, output = self._loaded
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.broadcast_to(np.arange(ids.shape[1]), ids.shape),
        }
        needed = {node.name: _INPUT_TYPES.get(node.type) for node in session.get_inputs()}
        if others := [name for name in needed if name not in known]:
            raise self._refusal(f"takes {listed(others)}, which a text does not give")
        try:
            (states,) = session.run([output], {name: known[name].astype(needed[name]) for name in needed})
        except Exception as error:
            raise self._refusal(f"fails on a text of {ids.shape[1]} tokens ({first_line(error)})") from None
        states = states.astype(np.float32, copy=False)
        return (
            states if states.ndim == 2 else np.hstack([_POOLINGS[mode](states) for mode in recipe.poolings])
        )
