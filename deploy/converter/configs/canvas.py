"""Bring a recipe onto one canvas: a toolkit may size its input by the picture; a file cannot."""

from dataclasses import replace
from typing import Any, Literal

from deploy.card import Fitting, Preprocess, Size
from deploy.converter.configs.recipe import Recipe
from deploy.geometry.scaling import for_tiny_picture, rounded_up, scaled

_USUAL_PICTURES = {"4:3": (480, 640), "16:9": (1080, 1920), "9:16": (1920, 1080)}
NO_LIMITS = dict.fromkeys(["short_side", "long_side", "within"])


def toolkit_size(recipe: Recipe, picture: Size) -> Size:
    """The input that the toolkit makes of a picture."""
    size = picture
    for step in recipe.fittings:
        for fitting in for_tiny_picture(size, step):
            size = fitting.size or scaled(size, fitting)[0]
    spare = recipe.is_always_padded
    return rounded_up((size[0] + spare, size[1] + spare), recipe.stride or 1)


def _has_limit(recipe: Recipe) -> bool:
    return any(f.short_side or f.long_side or f.within for f in recipe.fittings)


def default_size(recipe: Recipe) -> Size | None:
    if recipe.canvas or recipe.size or not recipe.fittings:
        return recipe.canvas or recipe.size
    last = recipe.fittings[-1]
    if last.only != "enlarge" and not recipe.long_side_is_a_cap:
        if last.within:
            return _rounded(recipe, last.within)
        if last.long_side:  # this holds every landscape picture
            return _rounded(recipe, (last.short_side or last.long_side, last.long_side))
    return toolkit_size(recipe, _USUAL_PICTURES["4:3"]) if _has_limit(recipe) else None


def _rounded(recipe: Recipe, size: Size) -> Size:
    return rounded_up(rounded_up(size, recipe.fittings[-1].multiple), recipe.stride or 1)


def preprocess(
    recipe: Recipe, size: Size, layout: Literal["NCHW", "NHWC"] = "NCHW", channels: int = 3
) -> Preprocess:
    *earlier, last = recipe.fittings or [Fitting(resize_floats=recipe.reads_floats)]
    # Where the toolkit does not pad, 0 after normalising is what a convolution sees past an edge.
    fill = last.pad_value if last.fit == "pad" and (last.size or recipe.stride) else recipe.mean
    fitting = dict(last) | _changes(recipe, last, size)
    fitting.update(size=size, pad_value=fill[:channels])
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


def notice(recipe: Recipe | None, steps: Preprocess | None) -> str | None:
    """How the one canvas departs from the toolkit, if it does, and what to choose."""
    if recipe is None or steps is None or recipe.is_own:
        return None
    canvas = "This file has one canvas, {}×{} (height × width)".format(*steps.size)
    last = recipe.fittings[-1] if recipe.fittings else None
    if last and last.height:
        return (
            f"{canvas}. A longer line of text is squeezed into it, where the toolkit widens its "
            "input. For long lines, give a wider --size."
        )
    if last is None or not (last.size or _has_limit(recipe) or recipe.is_always_padded):
        return (
            f"The config does not resize, so its toolkit runs each picture at its own size. "
            f"{canvas}, to which other sizes are {'fitted' if last else 'stretched'}, and that "
            "changes results. For the toolkit's own, give your pictures' size as "
            "--size HEIGHTxWIDTH."
        )
    if last.size is None:
        choices = ", ".join(
            "--size {}x{} for {} ({} wide and {} high)".format(
                *toolkit_size(recipe, picture), ratio, *picture[::-1]
            )
            for ratio, picture in _USUAL_PICTURES.items()
        )
        return (
            f"The config's toolkit sizes its input by each picture. {canvas}, to which pictures "
            f"are fitted and padded, and that can change results. For the toolkit's own: {choices}."
        )
    if last.fit == "pad" and _can_outgrow_padding(recipe, last.size):
        return (
            f"The config pads, and does not scale every picture to fit. {canvas}: a picture that "
            "is too large for it, which the toolkit refuses or leaves as it is, is shrunk. A "
            "larger --size keeps it whole."
        )
    return None


def _can_outgrow_padding(recipe: Recipe, size: Size) -> bool:
    """A very long picture shows it, or a very large one."""
    *earlier, last = recipe.fittings
    unpadded = replace(recipe, fittings=[*earlier, last.model_copy(update={"size": None})])
    pictures = (100, 10_000), (10_000, 100), (10_000, 10_000)
    sizes = [toolkit_size(unpadded, picture) for picture in pictures]
    return any(rows > size[0] or columns > size[1] for rows, columns in sizes)
