"""Reading users' text files, checking model files, hashing, and the cache's place."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from deploy.errors import ConfigError, ModelError

PathLike = str | os.PathLike[str]

_OTHER_FRAMEWORKS = {
    ".pt .pth .ckpt .torchscript": ("PyTorch", "`yolo export format=onnx`, or torch.onnx.export"),
    ".pb .h5 .keras .tflite": ("TensorFlow", "with tf2onnx"),
    ".engine .trt .hef .rknn .blob": ("compiled", "from the model that it was made of"),
}


def read_text(path: Path, most_bytes: int | None = None) -> str:
    try:
        if most_bytes and path.stat().st_size > most_bytes:
            raise ConfigError(f"{path} is larger than the limit of {most_bytes:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error


def refuse_other_frameworks(path: Path) -> None:
    for suffixes, (kind, means) in _OTHER_FRAMEWORKS.items():
        if path.suffix.lower() in suffixes.split() and path.is_file():
            raise ModelError(
                f"{path} is a {kind} file. Export it to ONNX first ({means}), and then run: "
                "deploy export MODEL.onnx --config FILE_OR_PRESET -o OUT.onnx"
            )


def check_model_file(path: Path) -> None:
    """Refuse what often stands where a model's file should: nothing, or a pointer to it."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    if not start:
        raise ModelError(f"{path} is empty. Copy it again.")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer, not the file itself. Run: git lfs pull")


def digest(paths: Iterable[Path], *settings: object) -> str:
    """A key that changes with the files' content and with the settings."""
    return sha256_of(paths, repr(settings).encode())[:32]


def sha256_of(paths: Iterable[Path], prefix: bytes = b"") -> str:
    """Of the files' content in a row."""
    key = hashlib.sha256(prefix)
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                key.update(chunk)
    return key.hexdigest()


def cache_folder() -> Path:
    if chosen := os.environ.get("DEPLOY_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "openvino-deploy")


def state_folder() -> Path:
    """For what must outlast a clearing of the cache."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "openvino-deploy")
