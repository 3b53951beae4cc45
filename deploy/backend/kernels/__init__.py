"""Convolutions of our own, in C++, which OpenVINO runs as operators of an extension."""
