"""What each input of a model is: by the config's word, then by where it goes, then by its name."""

from deploy.card import Role
from deploy.converter.tensor import describe
from deploy.errors import ConfigError
from deploy.paddle.program import Declared, Program, Ref
from deploy.recipes.recipe import Recipe

_LENGTHS: dict[Role, int] = {
    "resized_size": 2,
    "scale": 2,
    "picture_size": 2,
    "resized_info": 3,
    "padded_info": 3,
    "picture_info": 3,
}
_BY_NAME: dict[str, tuple[Role, ...]] = {
    "im_shape": ("resized_size", "picture_info"),
    "scale_factor": ("scale",),
    "im_size": ("picture_size",),
    "im_info": ("resized_info",),
}
# By operator and operand. The input's length chooses among the roles.
_BY_READER: dict[tuple[str, int], tuple[Role, ...]] = {
    ("yolo_box", 1): ("picture_size",),
    ("generate_proposals", 2): ("resized_size", "resized_info"),
    ("box_clip", 1): ("picture_info",),
}
_SAME_VALUES = ("cast", "assign")


def roles_of(
    inputs: dict[str, Declared], program: Program | None = None, recipe: Recipe | None = None
) -> dict[str, Role]:
    """Inputs that a predictor could not fill are left out."""
    stated = recipe.roles if recipe else {}
    for name, role in stated.items():
        _check_stated(inputs, name, role)
    roles: dict[str, Role] = {}
    pictures = [name for name, declared in inputs.items() if len(declared.shape) == 4]
    if pictures and "pixels" not in stated.values():
        roles["image" if "image" in pictures else pictures[0]] = "pixels"
    by_use = _by_use(program) if program else {}
    for name, declared in inputs.items():
        guesses = (*by_use.get(name, ()), *_BY_NAME.get(name, ()))
        if fitting := [role for role in guesses if declared.shape[1:] == (_LENGTHS[role],)]:
            is_padded = fitting[0] == "resized_info" and recipe and recipe.tells_padded_size
            roles[name] = "padded_info" if is_padded else fitting[0]
    return roles | stated


def _check_stated(inputs: dict[str, Declared], name: str, role: Role) -> None:
    if name not in inputs:
        raise ConfigError(
            f"the config names the input '{name}', but the model's are {', '.join(inputs)}"
        )
    shape = inputs[name].shape
    if not (len(shape) == 4 if role == "pixels" else shape[1:] == (_LENGTHS[role],)):
        raise ConfigError(f"the input '{name}' is {describe(shape)}, which does not fit {role}")


def _by_use(program: Program) -> dict[str, list[Role]]:
    origin = {name: name for name in program.inputs}  # the input that each variable repeats
    found: dict[str, list[Role]] = {name: [] for name in program.inputs}
    for op in program.body.walk():
        read = [origin.get(x.name) if isinstance(x, Ref) else None for x in op.operands]
        if op.type in _SAME_VALUES and read and read[0]:
            origin |= dict.fromkeys(op.writes(), read[0])
        # PaddleDetection gets the picture's size back by this division.
        if op.type == "divide" and len(read) == 2 and read[0] and read[1]:
            found[read[0]].append("resized_size")
            found[read[1]].append("scale")
        for place, name in enumerate(read):
            if name:
                found[name] += _BY_READER.get((op.type, place), ())
    return found
