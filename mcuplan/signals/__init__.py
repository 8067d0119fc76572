"""`mcuplan features`: writes a front end, which turns 16-bit samples into log-mel bands or MFCCs, as a .tflite file."""
