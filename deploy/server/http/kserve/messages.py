"""The bodies of requests and answers: JSON, and after it any tensors' bytes."""

import json
import math
from base64 import b64decode
from typing import Any

import numpy as np
from fastapi import Response
from pydantic import BaseModel, ValidationError

from deploy.card import first_problem
from deploy.errors import InputError, TooLargeError
from deploy.media.sources import Frame
from deploy.server.model import Served
from deploy.server.options import Options
from deploy.tasks.base.result import Listed, Result

LENGTH_HEADER = "Inference-Header-Content-Length"
INPUT = {"name": "image", "datatype": "BYTES", "shape": [1]}
_MOST_JSON_VALUES, _MOST_BINARY_VALUES = 2**22, 2**26
_MOST_JSON_PARTS = 10_000  # of a request, each of which would become an object
_LENGTH_BYTES = 4  # before each element of BYTES
_LONG_PICTURE = 128, 1024  # under any rule, it gives another input than a usual one
_Parameters = dict[str, bool | int | float | str]


class _TensorHeader(BaseModel):
    name: str
    parameters: _Parameters = {}


class _Input(_TensorHeader):
    shape: list[int]
    datatype: str
    data: list[str] | list[list[str]] | None = None


class Asked(BaseModel):
    id: str | None = None
    parameters: _Parameters = {}
    inputs: list[_Input]
    outputs: list[_TensorHeader] = []

    def options(self) -> Options:
        return Options.of((name, str(value)) for name, value in self.parameters.items())


def parse(body: bytes, json_length: str | None) -> tuple[Asked, bytes]:
    """The request, and its picture."""
    advice = "give one input, `image`, of the type BYTES and the shape [1]: an encoded picture"
    if json_length is not None and not (json_length.isdecimal() and len(json_length) < 12):
        raise InputError(f"{LENGTH_HEADER} must be a number of bytes")
    text = body[: int(json_length or len(body))]
    if sum(map(text.count, (b",", b"["))) > _MOST_JSON_PARTS:
        raise InputError(advice)
    try:
        asked = Asked.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{first_problem(error)}; {advice}") from error
    if [(x.name, x.datatype, {*x.shape}) for x in asked.inputs] != [("image", "BYTES", {1})]:
        raise InputError(advice)
    for tensor in (*asked.inputs, *asked.outputs):
        if odd := tensor.parameters.keys() - {"binary_data", "binary_data_size"}:
            raise InputError(f"the parameter {min(odd)} of {tensor.name} is not supported")
    return asked, _picture(asked.inputs[0], memoryview(body)[len(text) :])


def _picture(image: _Input, binary: memoryview) -> bytes:
    if image.data is None:
        stated = (
            image.parameters.get("binary_data_size"),
            int.from_bytes(binary[:_LENGTH_BYTES], "little"),
        )
        if stated != (len(binary), len(binary) - _LENGTH_BYTES):
            raise InputError("the bytes of `image` are not as many as the request states")
        return bytes(binary[_LENGTH_BYTES:])
    try:
        (element,), image.data = image.data, None
        (text,) = [element] if isinstance(element, str) else element
        return b64decode(text)
    except ValueError as error:
        raise InputError("in JSON, the data of `image` is one picture in base64") from error


def outputs_of(served: Served) -> list[dict[str, Any]]:
    """From the results for two blank pictures. The sides that depend on the picture are −1."""
    samples = served.on_blank(), served.on_blank(_LONG_PICTURE)
    first, second = (
        (x[:1] if isinstance(x, Listed) else x).arrays(_MOST_BINARY_VALUES) for x in samples
    )
    described = []
    for name, array in first.items():
        other = second[name]
        assert array is not None and other is not None
        shape = [a if a == b else -1 for a, b in zip(array.shape, other.shape, strict=True)]
        shape = [-1, *shape[1:]] if isinstance(samples[0], Listed) else shape
        described.append({"name": name, "datatype": _datatype(array), "shape": shape})
    return described


def respond(asked: Asked, about: dict[str, str], _: Frame, result: Result, __: Options) -> Response:
    arrays, blobs = result.arrays(_MOST_BINARY_VALUES), []
    outputs: list[dict[str, Any]] = []
    for wanted in asked.outputs or [_TensorHeader(name=name) for name in arrays]:
        if wanted.name not in arrays or any(x["name"] == wanted.name for x in outputs):
            raise InputError(f"the outputs are {', '.join(arrays)}, each at most once")
        is_binary = wanted.parameters.get("binary_data", asked.parameters.get("binary_data_output"))
        array = arrays[wanted.name]
        if array is None or array.size > (math.inf if is_binary else _MOST_JSON_VALUES):
            remedy = "Leave it out, and use /predict" if array is None else "Ask for binary_data"
            raise TooLargeError(f"the output {wanted.name} would be too large. {remedy}.")
        output = {"name": wanted.name, "datatype": _datatype(array), "shape": list(array.shape)}
        if is_binary:
            blobs.append(_as_bytes(array))
            outputs.append(output | {"parameters": {"binary_data_size": len(blobs[-1])}})
        else:
            outputs.append(output | {"data": array.ravel().tolist()})
    answer = {"parameters": {"model_id": result.model_id}, "outputs": outputs}
    text = json.dumps(about | ({"id": asked.id} if asked.id else {}) | answer).encode()
    if not blobs:
        return Response(text, media_type="application/json")
    headers = {LENGTH_HEADER: str(len(text))}
    return Response(b"".join([text, *blobs]), 200, headers, "application/octet-stream")


def _datatype(array: np.ndarray) -> str:
    kind, bits = array.dtype.kind, 8 * array.itemsize
    return {"O": "BYTES", "b": "BOOL", "f": f"FP{bits}", "i": f"INT{bits}", "u": f"UINT{bits}"}[
        kind
    ]


def _as_bytes(array: np.ndarray) -> bytes:
    if array.dtype != object:
        return array.tobytes()
    texts = (text.encode() for text in array)
    return b"".join(len(text).to_bytes(_LENGTH_BYTES, "little") + text for text in texts)
