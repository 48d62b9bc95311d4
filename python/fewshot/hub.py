"""Fetches checkpoints into the standard Hugging Face cache, where the library looks for them."""

import os
import re

from .errors import NotFoundError

DEFAULT_BACKBONE = "facebook/dinov2-small"
FILES = [
    "config.json",
    "preprocessor_config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*-of-*.safetensors",
    "backbone.fewshot",
]


def is_hub_name(model: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", model)) and not os.path.exists(model)


def pull(name: str = DEFAULT_BACKBONE) -> str:
    """Downloads "org/name[@revision]", unless it is there already, and returns its folder."""
    repository, _, revision = name.partition("@")
    try:
        from huggingface_hub import snapshot_download

        return str(snapshot_download(repository, revision=revision or None, allow_patterns=FILES))
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise NotFoundError(
            f"cannot fetch {name} ({reason}). Check the name, run `fewshot pull {name}` where "
            "there is a network, or pass the model's folder"
        ) from error
