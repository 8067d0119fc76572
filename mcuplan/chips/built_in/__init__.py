"""One file for each chip that `--chip` knows by name. docs/chips.md describes their format."""
