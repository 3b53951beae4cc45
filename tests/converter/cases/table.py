"""The list of cases. A case takes a `Builder` and yields the tensors to compare."""

from tests.paddle_programs import FORMATS

CASES = []  # (function, format, seed)


def case(*formats, seeds=1):
    def register(function):
        for number, graph_format in enumerate(formats or FORMATS):
            # Each format gets seeds of its own, which doubles the draws at no cost.
            CASES.extend((function, graph_format, number * 100 + seed) for seed in range(seeds))
        return function

    return register
