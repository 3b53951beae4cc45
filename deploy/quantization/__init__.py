"""`deploy quantize`: a model in INT8, with its loss measured."""
