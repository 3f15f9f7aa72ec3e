"""The steps around a sentence model's graph, as its files state them for sentence-transformers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .model_files import ModelFiles

_USUAL_LIMIT = 512  # tokens, for a model that states no limit
_STAGES = "Transformer", "Pooling", "Normalize"
# These types of model number their positions from 2, so 514 positions hold 512 tokens.
_LIKE_ROBERTA = "roberta", "camembert", "mpnet", "longformer", "data2vec-text", "ibert", "luke", "xmod"

# Each takes states [text, token, dimension] without padding, and the position of the first of those tokens.
# Several are joined in this order.
POOLINGS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "cls": lambda tokens, _: tokens[:, 0],
    "max": lambda tokens, _: tokens.max(axis=1),
    "mean": lambda tokens, _: tokens.mean(axis=1),
    "mean_sqrt_len_tokens": lambda tokens, _: tokens.sum(axis=1) / tokens.shape[1] ** 0.5,
    "weightedmean": lambda tokens, first: np.average(tokens, 1, first + np.arange(1, tokens.shape[1] + 1)),
    "lasttoken": lambda tokens, _: tokens[:, -1],
}
_SWITCHES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "weightedmean": "weightedmean_tokens",
}


@dataclass(frozen=True)
class Recipe:
    """A model that lists no stages gets the usual ones: the mean, normalised."""

    poolings: tuple[str, ...]
    normalised: bool
    limit: int
    cut_side: str  # "Left" or "Right": the end that a text beyond the limit loses
    lower_case: bool
    prompt: str
    include_prompt: bool  # in the pooling
    other_stages: tuple[str, ...]

    @classmethod
    def of(cls, files: ModelFiles) -> Self:
        stages = {stage["type"].split(".")[-1]: stage["path"] for stage in files.settings("modules.json")}
        pooling_file = f"{stages.get('Pooling', '1_Pooling')}/config.json"
        pooling = files.settings(pooling_file)
        if "Pooling" in stages and not pooling:
            raise FileNotFoundError(f"modules.json lists {pooling_file}, which is missing")
        # Older files have a switch for each way of pooling, and newer ones name those that are on.
        modes = pooling.get("pooling_mode") or [
            mode for mode in POOLINGS if pooling.get(f"pooling_mode_{_SWITCHES.get(mode, mode)}")
        ]
        settings, prompts = map(
            files.settings, ("sentence_bert_config.json", "config_sentence_transformers.json")
        )
        return cls(
            poolings=(modes,) if isinstance(modes, str) else tuple(modes or ["mean"]),
            normalised="Normalize" in stages or not stages,
            limit=int(settings.get("max_seq_length") or _limit(files)),
            cut_side=_cut_side(files),
            lower_case=bool(settings.get("do_lower_case")),
            prompt=(prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), ""),
            include_prompt=bool(pooling.get("include_prompt", True)),
            other_stages=tuple(stage for stage in stages if stage not in _STAGES),
        )


def _limit(files: ModelFiles) -> int:
    config = files.settings("config.json")
    positions = config.get("max_position_embeddings")
    if positions and any(name in config.get("model_type", "") for name in _LIKE_ROBERTA):
        positions -= 2
    stated = files.settings("tokenizer_config.json").get("model_max_length")
    return min(filter(None, (stated, positions or _USUAL_LIMIT)))


def _cut_side(files: ModelFiles) -> str:
    stated = files.settings("tokenizer_config.json").get("truncation_side")
    saved = (files.settings("tokenizer.json").get("truncation") or {}).get("direction")
    return (stated or saved or "right").capitalize()
