"""What export adds to a finished card: where the model is from, and the user's thresholds."""

import re
from pathlib import Path

from deploy.card import Card, Origin
from deploy.card.selection import OTHERS, Selection, Threshold, Vocabulary
from deploy.errors import ConfigError
from deploy.support.files import sha256_of

_MOST_VERSION_CHARACTERS = 100
_IN_HUB_CACHE = re.compile(r"models--([^/]+?)--([^/]+)/snapshots/")


def checked_version(version: object) -> str | None:
    text = None if version is None else str(version).strip()
    if text is not None and not (0 < len(text) <= _MOST_VERSION_CHARACTERS and text.isprintable()):
        raise ConfigError(
            f"--model-version takes one line of 1 to {_MOST_VERSION_CHARACTERS} characters"
        )
    return text


def origin_of(files: list[Path]) -> Origin:
    """Of an ONNX file, or of a Paddle graph and its weights."""
    first = files[0].absolute()
    name = first.stem if first.suffix.lower() == ".onnx" else first.parent.resolve().name
    if in_hub := _IN_HUB_CACHE.search(first.as_posix()):
        name = "/".join(in_hub.groups())
    return Origin(name=name.encode(errors="replace").decode(), source_sha256=sha256_of(files))


def with_thresholds_of(earlier: Card, card: Card) -> Card:
    """A new config that names no threshold leaves a file's own."""
    old, new = earlier.readout, card.readout
    if not (old and new) or new.threshold is not None:
        return card
    if (earlier.task, old.classes, old.thresholds) != (card.task, new.classes, new.thresholds):
        return card
    kept = {"threshold": old.threshold, "class_thresholds": old.class_thresholds}
    return card.model_copy(update={"readout": new.model_copy(update=kept)})


def with_threshold(card: Card, threshold: Threshold | None) -> Card:
    """They change the card's own as a predictor's argument would."""
    if threshold is None:
        return card
    if card.cannot_predict or not (readout := card.readout):
        raise ConfigError(f"a threshold is for a file that can predict, but {card.cannot_predict}")
    if readout.thresholds == "none":
        raise ConfigError(
            f"this {card.task} model gives no scores for a threshold to cut. Leave it out."
        )
    own = Selection(readout.threshold or 0, readout.class_thresholds or {})
    chosen = own.changed(Vocabulary(card.labels, readout.classes), threshold)
    if chosen.by_class and readout.thresholds == "one":
        raise ConfigError("this model takes one threshold for all its classes. Give a number.")
    names_all = isinstance(threshold, int | float) or OTHERS in threshold
    changes = {
        "threshold": chosen.threshold if names_all else readout.threshold,
        "class_thresholds": dict(chosen.by_class) or None,
    }
    return card.model_copy(update={"readout": readout.model_copy(update=changes)})
