#!/bin/sh
# Run a command where Intel's OpenCL driver can see the GPU.
#
# Since Linux 6.8 the kernel keeps a page of a GPU's address space, and drivers from before April
# 2024 then find no GPU, unless they are told its size. Some Atoms have a smaller one, so they are
# told only where that brings a GPU to light.
finds_gpu() { env "$@" clinfo --list 2>/dev/null | grep -q 'Device #'; }

if ! finds_gpu && finds_gpu NEOReadDebugKeys=1 OverrideGpuAddressSpace=48; then
    export NEOReadDebugKeys=1 OverrideGpuAddressSpace=48
fi
exec "$@"
