"""The files of a sentence model, in a folder or on Hugging Face. Only JSON and ONNX are ever read."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..._errors import InputError
from ..frame import quoted
from ..read.local import first_line

EXAMPLE = "Xenova/all-MiniLM-L6-v2"
_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_GRAPHS = "onnx/model.onnx", "model.onnx"
_SETTINGS = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "*_Pooling/config.json",
)


class ModelFiles(NamedTuple):
    folder: Path
    graph: Path

    def settings(self, name: str) -> Any:
        """The contents of one JSON file, or nothing if the model lacks it."""
        path = self.folder / name
        return json.loads(path.read_bytes()) if path.is_file() else {}


def is_folder(name: str) -> bool:
    return bool(name) and os.path.isdir(os.path.expanduser(name))


def find_model(name: str) -> ModelFiles:
    folder = Path(name).expanduser() if is_folder(name) else _downloaded(name)
    graph = next((folder / graph for graph in _GRAPHS if (folder / graph).is_file()), None)
    if graph is None or not (folder / "tokenizer.json").is_file():
        raise InputError(
            f"{quoted(name, 200)} has no {'tokenizer.json' if graph else ' or '.join(_GRAPHS)}. Give a text "
            f"model that was exported to ONNX, such as {EXAMPLE}, or in Python pass embed= a function."
        )
    return ModelFiles(folder, graph)


def _downloaded(name: str) -> Path:
    if not _NAME.fullmatch(name) or os.path.exists(name):
        raise InputError(
            f"{quoted(name, 200)} is neither a folder nor the name of a model on Hugging Face. "
            f"Give a model's folder, or a name such as {EXAMPLE}."
        )
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    # Weights above 2 GB lie beside their graph.
    wanted = [*_SETTINGS, *(graph + ending for graph in _GRAPHS for ending in ("", "_data", ".data"))]
    try:
        return Path(snapshot_download(name, allow_patterns=wanted))
    except (OSError, HFValidationError) as error:
        raise InputError(
            f"There is no folder {quoted(name, 200)}, and no such model could be fetched from Hugging Face "
            f"({first_line(error)}). Check the name and the network, or give the folder of a model on disk."
        ) from None
