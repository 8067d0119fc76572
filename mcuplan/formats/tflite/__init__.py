"""Reads the flatbuffers of .tflite and .circle files, and writes those of .tflite files."""
