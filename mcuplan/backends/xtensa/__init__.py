"""Xtensa, as in the ESP32, the ESP32-S2 and S3, and the ESP8266."""
