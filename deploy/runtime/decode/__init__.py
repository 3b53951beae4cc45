"""Box decoding and NMS on the CPU, in f32, for just the candidates that pass the threshold."""
