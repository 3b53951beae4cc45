"""The metadata by which OpenVINO's model_api opens a file."""

import logging

import onnx
from onnx import helper

from deploy.card import Card, Preprocess
from deploy.converter.readouts import reader_of

log = logging.getLogger(__name__)

_PREFIX = "model_info "
_FITS = {"stretch": "standard", "pad": "fit_to_window", "crop": "crop"}
_INTERPOLATIONS = ("linear", "cubic", "nearest")


def describe(model: onnx.ModelProto, card: Card, was_ours: bool, is_open: bool) -> None:
    """`was_ours`: what it holds already may be out of date."""
    own, steps = None, card.preprocess
    is_plain = steps and steps.fit in _FITS and steps.colour != "GREY" and card.batch == 1
    # It takes the size to resize to from the graph.
    if card.task and is_plain and not (is_open or card.cannot_predict):
        own = reader_of(card.task).for_model_api(model, card)
    kept = {x.key: x.value for x in model.metadata_props}
    if own or was_ours:
        kept = {key: value for key, value in kept.items() if not key.startswith(_PREFIX)}
    if own and steps:
        # It splits the labels at every space.
        labels = {"labels": " ".join("_".join(x.split()) or "_" for x in card.labels)}
        usual = _pre_processing(steps)
        settings = usual | own | (labels if card.labels else {})
        is_refitted = settings["resize_type"] != usual["resize_type"]
        stretches = "model_api stretches pictures, and the config does not"
        if note := stretches if is_refitted else _difference(steps):
            settings["note"] = note
        kept |= {_PREFIX + key: str(value) for key, value in settings.items()}
    helper.set_model_props(model, kept)
    if card.single_input and not own:
        log.warning("OpenVINO's model_api cannot open this file: it has no such model or resizing.")
    elif card.single_input and (note := kept.get(f"{_PREFIX}note")):
        log.warning("Results from model_api will differ a little: %s.", note)


def _pre_processing(steps: Preprocess) -> dict[str, object]:
    method = steps.interpolation.removeprefix("pil_")
    return {
        "resize_type": "fit_to_window_letterbox" if steps.centred else _FITS[steps.fit],
        "interpolation_mode": (method if method in _INTERPOLATIONS else "linear").upper(),
        "pad_value": min(max(round(sum(steps.pad_value) / len(steps.pad_value)), 0), 255),
        "reverse_input_channels": steps.colour == "RGB",
        "mean_values": " ".join(map(str, steps.mean)),
        "scale_values": " ".join(map(str, steps.std)),
    }


def _difference(steps: Preprocess) -> str | None:
    """What model_api cannot be told."""
    has_limits = steps.short_side or steps.long_side or steps.within or steps.only
    assert steps.size
    if steps.fit == "crop" and (steps.crop_from or steps.short_side != min(steps.size)):
        return "model_api crops the largest middle part of a picture, and the config a smaller one"
    if steps.earlier or (steps.fit == "pad" and (has_limits or steps.multiple > 1)):
        return "model_api scales every picture to fill the canvas, and the config may not"
    if steps.fit == "pad" and len({*steps.pad_value}) > 1:
        return "model_api pads with grey, and the config with a colour"
    if steps.interpolation not in _INTERPOLATIONS:
        return f"model_api has no {steps.interpolation} interpolation"
    return None
