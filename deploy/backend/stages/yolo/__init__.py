"""Decoding YOLO's heads in f32, for just the cells that can pass the threshold."""
