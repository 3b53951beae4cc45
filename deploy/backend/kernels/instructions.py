"""The instruction sets that the kernels are built for."""

import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple


class InstructionSet(NamedTuple):
    name: str
    features: tuple[str, ...]  # as both Linux and the compiler spell them
    # As kLanes and kPanel in source/layers.hpp.
    lanes: int
    panel: int


AVX512 = InstructionSet("avx512", ("avx512f", "avx2", "fma"), lanes=16, panel=64)
AVX2 = InstructionSet("avx2", ("avx2", "fma"), lanes=8, panel=16)
INSTRUCTION_SETS = (AVX512, AVX2)


def usable() -> list[InstructionSet]:
    """The widest first. The variable that holds OpenVINO's own kernels back holds these too."""
    most = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    allowed = [] if most in ("SSE41", "AVX") else [AVX2] if "AVX2" in most else INSTRUCTION_SETS
    return [each for each in allowed if _features().issuperset(each.features)]


@cache
def _features() -> frozenset[str]:
    text = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    return frozenset(" ".join(re.findall(r"^flags\s*:(.*)", text, re.MULTILINE)[:1]).split())
