"""The files of a sentence model, in a folder or on Hugging Face. Only JSON and ONNX are ever read."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..._errors import InputError
from ..._ledger import note_input
from ..._report.text import quoted
from ..._sources.local import first_line

EXAMPLE = "Xenova/all-MiniLM-L6-v2"
_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_GRAPHS = "onnx/model.onnx", "model.onnx"
_GRAPH_ENDINGS = "", "_data", ".data"  # Weights above 2 GB lie beside their graph.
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
    revision: str | None  # the commit on Hugging Face

    def settings(self, name: str) -> Any:
        """Return the contents of one JSON file, or {} if the model lacks it."""
        paths = [folder / name for folder in (self.folder, self.original) if (folder / name).is_file()]
        return json.loads(paths[0].read_bytes()) if paths else {}

    def checksum(self) -> str:
        """Return a hash of the graph, the weights and the tokenizer."""
        total, tokenizer = hashlib.sha256(), self.folder / "tokenizer.json"
        for path in (*(f"{self.graph}{ending}" for ending in _GRAPH_ENDINGS), str(tokenizer)):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()


def is_folder(name: str) -> bool:
    return bool(name) and os.path.isdir(os.path.expanduser(name))


def find_model(name: str, revision: str | None = None) -> ModelFiles:
    """Return the files in a folder, or those of a `revision` on Hugging Face, by default the latest."""
    folder = Path(name).expanduser() if is_folder(name) else _downloaded(name, revision)
    note_input(folder)
    graph = next((folder / graph for graph in _GRAPHS if (folder / graph).is_file()), None)
    if graph is None or not (folder / "tokenizer.json").is_file():
        raise InputError(
            f"{quoted(name, 200)} has no {'tokenizer.json' if graph else ' or '.join(_GRAPHS)}. Give a text "
            f"model that was exported to ONNX, such as {EXAMPLE}, or in Python pass embed= a function."
        )
    # A snapshot's folder is named after its commit.
    return ModelFiles(folder, graph, folder, None if is_folder(name) else folder.name)


def with_original(files: ModelFiles) -> ModelFiles:
    """Fetch the settings of the original model, since an export drops the pooling and the length limit."""
    if files.revision is None or files.settings("modules.json"):
        return files
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    name = str(files.settings("config.json").get("_name_or_path"))
    if "/" not in name or not _NAME.fullmatch(name):
        return files
    try:
        return files._replace(original=Path(snapshot_download(name, allow_patterns=list(_STAGES))))
    except (OSError, ValueError) as error:
        if isinstance(error, RepositoryNotFoundError) and not isinstance(error, GatedRepoError):
            return files  # The name was a folder of the exporter's.
        raise InputError(
            f"The model takes its pooling from {quoted(name, 200)}, which could not be fetched from Hugging "
            f"Face ({first_line(error)}). Check the network, or give the folder of a model on disk."
        ) from None


def _downloaded(name: str, revision: str | None) -> Path:
    if not _NAME.fullmatch(name) or os.path.exists(name):
        raise InputError(
            f"{quoted(name, 200)} is neither a folder nor the name of a model on Hugging Face. "
            f"Give a model's folder, or a name such as {EXAMPLE}."
        )
    from huggingface_hub import snapshot_download

    patterns = [*_SETTINGS, *_STAGES, *(graph + ending for graph in _GRAPHS for ending in _GRAPH_ENDINGS)]
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        wanted = (
            f"the monitor's revision {quoted(revision, 200)} could not" if revision else "no such model could"
        )
        raise InputError(
            f"There is no folder {quoted(name, 200)}, and {wanted} be fetched from Hugging Face "
            f"({first_line(error)}). Check the name and the network, or give the folder of a model on disk."
        ) from None
