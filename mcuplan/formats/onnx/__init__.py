"""Reads ONNX files, by translating each node into the operators that .tflite files have.

`reading` opens the file, `translation` walks its nodes, and the functions in `nodes/` say through a `Builder` what each
node computes. `integers` then turns what a quantised file spells in floats into integer operators.
"""
