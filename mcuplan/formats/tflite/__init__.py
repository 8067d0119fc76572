"""Reads the flatbuffers of .tflite and .circle files."""
