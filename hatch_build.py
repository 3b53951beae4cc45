"""Build the CPU kernels into the wheel. Where they cannot be built, the wheel is pure Python."""

import platform
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# For each manylinux_2_N, the newest GLIBCXX_3.4.N and CXXABI_1.3.N that its systems all have.
_MANYLINUX = {27: (24, 11), 31: (28, 12), 34: (29, 13), 35: (30, 13), 39: (33, 15)}


class Kernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A checkout's source may change, so it builds them when they are first used.
        if version == "editable" or (sys.platform, platform.machine()) != ("linux", "x86_64"):
            return
        sys.path.insert(0, self.root)
        from deploy.backend.kernels import build, bundle

        self._scratch = tempfile.TemporaryDirectory()
        try:
            bundle.make(folder := Path(self._scratch.name))
        except (build.BuildError, MemoryError, OSError) as error:
            cause = str(error) or "too little memory is free"
            self.app.display_warning(f"The wheel has no CPU kernels: {cause}")
            return
        build_data["force_include"][str(folder)] = f"deploy/backend/kernels/{bundle.FOLDER.name}"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_of(list(folder.glob('*.so')))}"


def platform_of(libraries: list[Path]) -> str:
    """The oldest Linux that has every version of a symbol that the libraries ask for."""
    content = b"".join(path.read_bytes() for path in libraries)
    glibc, glibcxx, cxxabi = (
        max(map(int, re.findall(re.escape(prefix) + rb"(\d+)", content)), default=0)
        for prefix in (b"GLIBC_2.", b"GLIBCXX_3.4.", b"CXXABI_1.3.")
    )
    if b"GLIBC_ABI_DT_RELR" in content:
        glibc = max(glibc, 36)
    name, own = platform.libc_ver()
    for least, (most_glibcxx, most_cxxabi) in _MANYLINUX.items():
        minor = max(least, glibc)
        installs_here = name == "glibc" and minor <= int(own.split(".")[1])
        if installs_here and glibcxx <= most_glibcxx and cxxabi <= most_cxxabi:
            return f"manylinux_2_{minor}_x86_64"
    return "linux_x86_64"
