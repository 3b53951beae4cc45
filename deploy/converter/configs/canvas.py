"""A recipe as a card's pre-processing: sized by each picture, or fixed at one size."""

from typing import Any, Literal

from deploy.card import Fitting, Preprocess, Size
from deploy.converter.configs.recipe import Recipe
from deploy.geometry.scaling import rounded_up, usual_size

NO_LIMITS = dict.fromkeys(["short_side", "long_side", "within"])


def _has_limit(recipe: Recipe) -> bool:
    return any(f.short_side or f.long_side or f.within or f.height for f in recipe.fittings)


def default_size(recipe: Recipe) -> Size | None:
    """The canvas of a file that is fixed without --size."""
    if recipe.stated_size or not recipe.fittings:
        return recipe.stated_size
    last = recipe.fittings[-1]
    if last.only != "enlarge" and not recipe.long_side_is_a_cap:
        if last.within:
            return _rounded(recipe, last.within)
        if last.long_side:  # this holds every landscape picture
            return _rounded(recipe, (last.short_side or last.long_side, last.long_side))
    return usual_size(preprocess(recipe)) if _has_limit(recipe) else None


def _rounded(recipe: Recipe, size: Size) -> Size:
    return rounded_up(rounded_up(size, recipe.fittings[-1].multiple), recipe.stride or 1)


def preprocess(
    recipe: Recipe,
    size: Size | None = None,
    layout: Literal["NCHW", "NHWC"] = "NCHW",
    channels: int = 3,
) -> Preprocess:
    """Without a `size`, it is the toolkit's own."""
    size = size or (None if recipe.follows_picture else recipe.stated_size)
    *earlier, last = recipe.fittings or [Fitting(resize_floats=recipe.reads_floats and bool(size))]
    # Where the toolkit does not pad, 0 after normalising is what a convolution sees past an edge.
    pads = last.can_pad or recipe.stride
    fitting = dict(last)
    fitting.update(pad_value=(last.pad_value if pads else recipe.mean)[:channels])
    if size:
        last = last.model_copy(update={"size": last.size or last.least_size})
        fitting |= _changes(recipe, last, size) | {"size": size, "least_size": None}
    elif recipe.stride > 1 or recipe.is_always_padded:
        fitting |= {"stride": recipe.stride, "always_padded": recipe.is_always_padded or None}
    return Preprocess(
        **fitting,
        earlier=earlier,
        colour="GREY" if channels == 1 else recipe.colour,
        layout=layout,
        mean=recipe.mean[:channels],
        std=recipe.std[:channels],
    )


def _changes(recipe: Recipe, last: Fitting, size: Size) -> dict[str, Any]:
    """What the last fitting needs for a canvas that the config did not foresee."""
    if last.size == size or last.fit in ("stretch", "warp") or last.only == "enlarge":
        return {}
    if last.height:
        return {"height": size[0]}
    if last.fit == "crop" and last.size:  # keep the share of the picture that the crop shows
        zoom = size[0] / last.size[0], size[1] / last.size[1]
        source = last.crop_from
        return NO_LIMITS | {
            "short_side": last.short_side and round(last.short_side * max(zoom)),
            "crop_from": source and (round(source[0] * zoom[0]), round(source[1] * zoom[1])),
        }
    if last.size and last.short_side and not last.long_side:
        return {}  # the padding was only meant to hold the scaled picture
    if last.size:
        return NO_LIMITS | ({"only": None} if len(recipe.fittings) > 1 else {})
    # A larger canvas than the toolkit ever uses asks for larger pictures.
    limits = last.within or (last.short_side or max(size), last.long_side or max(size))
    most = _rounded(recipe, limits)
    sides = size if last.within else sorted(size)
    return NO_LIMITS if sides[0] > most[0] or sides[1] > most[1] else {}


def notice(recipe: Recipe | None, steps: Preprocess | None, remedy: str) -> str | None:
    """How a file of one size departs from the toolkit, if it does. `remedy` opens the size."""
    if recipe is None or steps is None or steps.size is None or recipe.is_own:
        return None
    fixed = "This file is fixed at {}×{} (height × width)".format(*steps.size)
    if recipe.line_height and recipe.stated_size and recipe.task != "classification":
        return (
            f"{fixed}. A longer line of text is squeezed into that, where the toolkit widens its "
            f"input. {remedy}"
        )
    if recipe.follows_picture:
        how = "stretched" if steps.fit == "stretch" else "fitted and padded"
        return (
            f"The config's toolkit sizes its input by each picture. {fixed}, to which pictures are "
            f"{how}, and that changes results. {remedy}"
        )
    if recipe.can_outgrow_padding:
        return (
            f"The config pads, and does not scale every picture to fit. {fixed}: a picture that "
            "is too large for that, which the toolkit refuses, is shrunk. A larger --size keeps "
            "it whole."
        )
    return None
