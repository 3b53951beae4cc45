"""All that touches OpenVINO: devices, stages, rewrites, compiling and the cache."""
