"""The files of a sentence model, in a folder or on Hugging Face. Only JSON and ONNX are ever read."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..._errors import InputError
from ..._report.text import quoted
from ..._sources.local import first_line

EXAMPLE = "Xenova/all-MiniLM-L6-v2"
_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_GRAPHS = "onnx/model.onnx", "model.onnx"
_SETTINGS = "config.json", "tokenizer.json", "tokenizer_config.json"
# What sentence-transformers does around the graph.
_STAGES = (
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "*_Pooling/config.json",
)


class ModelFiles(NamedTuple):
    """`original` has the settings of the model that this one was exported from, or is `folder` again."""

    folder: Path
    graph: Path
    original: Path

    def settings(self, name: str) -> Any:
        """Return the contents of one JSON file, or {} if the model lacks it."""
        paths = [folder / name for folder in (self.folder, self.original) if (folder / name).is_file()]
        return json.loads(paths[0].read_bytes()) if paths else {}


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
    files = ModelFiles(folder, graph, folder)
    return files if is_folder(name) or files.settings("modules.json") else _with_original(files)


def _with_original(files: ModelFiles) -> ModelFiles:
    """Fetch the settings of the original model, since an export drops the pooling and the length limit."""
    from huggingface_hub import snapshot_download

    name = str(files.settings("config.json").get("_name_or_path"))
    if "/" in name and _NAME.fullmatch(name):
        with suppress(OSError, ValueError):  # It may have been a folder of the exporter's.
            return files._replace(original=Path(snapshot_download(name, allow_patterns=list(_STAGES))))
    return files


def _downloaded(name: str) -> Path:
    if not _NAME.fullmatch(name) or os.path.exists(name):
        raise InputError(
            f"{quoted(name, 200)} is neither a folder nor the name of a model on Hugging Face. "
            f"Give a model's folder, or a name such as {EXAMPLE}."
        )
    from huggingface_hub import snapshot_download

    # Weights above 2 GB lie beside their graph.
    graphs = [graph + ending for graph in _GRAPHS for ending in ("", "_data", ".data")]
    try:
        return Path(snapshot_download(name, allow_patterns=[*_SETTINGS, *_STAGES, *graphs]))
    except (OSError, ValueError) as error:
        raise InputError(
            f"There is no folder {quoted(name, 200)}, and no such model could be fetched from Hugging Face "
            f"({first_line(error)}). Check the name and the network, or give the folder of a model on disk."
        ) from None
