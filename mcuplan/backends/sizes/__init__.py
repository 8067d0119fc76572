"""The bytes that gcc makes of counted operations, and those of the libraries. estimates/sizes.py reads them."""
