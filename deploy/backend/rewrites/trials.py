"""Time one site alone, as it is and in each of its forms."""

from collections.abc import Callable
from functools import partial

import numpy as np

from deploy.backend import probe
from deploy.backend.openvino_api import Config, Value, core, ops, ov
from deploy.backend.rewrites.base import Rewrite, Site
from deploy.backend.rewrites.layout import keep_channels_last
from deploy.backend.surgery import channels_first, channels_last, model_of

_NOISE = 1.05
_ROUNDS = 5

_Form = Callable[[Value], Value]  # a site's end, from its start


def fastest_variant(rewrite: Rewrite, site: Site, variants: list[object], config: Config) -> object:
    """None if the plain layers are to stay."""
    site = site.for_timing()
    forms: list[_Form] = [site.plain, *(partial(rewrite.apply, site, each) for each in variants)]
    networks = (core().compile_model(alone(site, form), "CPU", config) for form in forms)
    requests = [probe.primed(next(networks))]
    for network in networks:
        requests.append(network.create_infer_request())
        requests[-1].set_input_tensor(requests[0].get_input_tensor())
        requests[-1].infer(share_outputs=True)
    plain, *times = probe.seconds_each(requests, _ROUNDS)
    # Within the noise of the clock, the rewrite's own order decides.
    good_enough = min(min(times) * _NOISE, plain * rewrite.most_time)
    return next(
        (v for v, seconds in zip(variants, times, strict=True) if seconds <= good_enough), None
    )


def alone(site: Site, form: _Form) -> ov.Model:
    """One site as a model, channels last at both ends, as it lies inside a network."""
    batch, channels, height, width = site.inputs[0].shape
    pixels = ops.parameter([batch, height, width, channels], np.float32)
    model = model_of([channels_last(form(channels_first(pixels)))], [pixels])
    keep_channels_last(model)
    return model
