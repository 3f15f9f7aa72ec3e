"""A sentence model on ONNX Runtime."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError, require_extra
from ..._report.text import listed, quoted
from ..._sources.local import first_line
from .model_files import EXAMPLE, ModelFiles, find_model, is_folder, with_original
from .recipe import POOLINGS, Recipe

_POOLED = "sentence_embedding"  # the output of a graph that holds every stage
_INPUT_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}


@dataclass(frozen=True)
class Pin:
    """All that decides a model's vectors, so that another day or another machine gives the same ones.

    A monitor of format 1 saved none of it. Its pin is empty, and is filled when the model is next loaded.
    """

    revision: str | None = None
    checksum: str | None = None
    recipe: Recipe | None = None


class _Loaded(NamedTuple):
    recipe: Recipe
    tokenizer: Any
    session: Any
    output: str


class SentenceModel:
    """Call it on a list of texts. It loads at the first call, and pickles as its name and its pin."""

    def __init__(self, name: str, threads: int | None = None, pin: Pin | None = None) -> None:
        require_extra("embed", "A named model")
        self.name = os.path.abspath(os.path.expanduser(name)) if is_folder(name) else name
        self.threads, self._pin = threads, pin

    def __reduce__(self) -> tuple[Any, ...]:
        return SentenceModel, (self.name, self.threads, self._pin)

    def pinned(self) -> Pin:
        """Return the pin. If it is not known yet, this loads the model."""
        if not (self._pin and self._pin.recipe):
            _ = self._loaded
        assert self._pin is not None
        return self._pin

    def _recipe(self, files: ModelFiles) -> Recipe:
        if self._pin is None:
            return Recipe.of(with_original(files))
        # The vectors behind an empty pin were made without regard to these two settings.
        return self._pin.recipe or replace(
            Recipe.of(with_original(files)), include_prompt=True, cut_side="Right"
        )

    @cached_property
    def _loaded(self) -> _Loaded:
        import onnxruntime
        from tokenizers import Tokenizer

        wanted = self._pin or Pin()
        files, options = find_model(self.name, wanted.revision), onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads or 0
        options.log_severity_level = 4  # its errors reach the user as exceptions
        try:
            pin = Pin(files.revision, files.checksum(), recipe := self._recipe(files))
            cut = {
                "max_length": recipe.limit,
                "direction": recipe.cut_side,
                "strategy": "LongestFirst",
                "stride": 0,
            }
            tokenizer: Any = Tokenizer.from_str(
                json.dumps(files.settings("tokenizer.json") | {"padding": None, "truncation": cut})
            )
            if hasattr(tokenizer, "compile"):  # from tokenizers 1.0, which transformers may hold back
                tokenizer = tokenizer.compile()
            session = onnxruntime.InferenceSession(files.graph, options, ["CPUExecutionProvider"])
            outputs = [output.name for output in session.get_outputs()]
            loaded = _Loaded(recipe, tokenizer, session, _POOLED if _POOLED in outputs else outputs[0])
        except InputError:
            raise
        except Exception as error:  # Neither library has a base class for its errors.
            raise self._refusal(f"cannot be loaded ({first_line(error)})") from None
        if wanted.checksum not in (None, pin.checksum):
            raise InputError(
                f"{quoted(self.name, 200)} is not the model that this monitor was started with: its weights "
                "or its tokenizer differ. Restore that model, or start a new monitor."
            )
        unknown = [*recipe.other_stages, *(mode for mode in recipe.poolings if mode not in POOLINGS)]
        if unknown and loaded.output != _POOLED:
            raise self._refusal(f"needs {listed(unknown)}, which its ONNX graph lacks")
        if loaded.output == "logits":
            raise self._refusal("gives scores, not embeddings")
        self._pin = pin
        return loaded

    def _refusal(self, fault: str) -> InputError:
        return InputError(
            f"The model {quoted(self.name, 200)} {fault}. Give a sentence model such as {EXAMPLE}, "
            "or in Python pass embed= a function."
        )

    def _tokenised(self, texts: list[str], special: bool = True) -> list[list[int]]:
        recipe, tokenizer = self._loaded[:2]
        texts = [
            (recipe.prompt + text).lower() if recipe.lower_case else recipe.prompt + text for text in texts
        ]
        return [encoding.ids or [0] for encoding in tokenizer.encode_batch(texts, add_special_tokens=special)]

    @cached_property
    def _unpooled(self) -> int:
        """How many leading tokens the pooling skips: the prompt's, but not a closing one such as [SEP]."""
        recipe = self._loaded.recipe
        if recipe.include_prompt or not recipe.prompt:
            return 0
        (whole,), (bare,) = self._tokenised([""]), self._tokenised([""], special=False)
        return len(whole) - (whole[-1] != bare[-1])

    def __call__(self, texts: list[str]) -> np.ndarray:
        recipe, ids = self._loaded.recipe, self._tokenised(texts)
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
        if states.ndim == 2:
            return states
        first = min(self._unpooled, ids.shape[1] - 1)
        return np.hstack([POOLINGS[mode](states[:, first:], first) for mode in recipe.poolings])
