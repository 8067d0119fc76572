"""From a float graph and typical inputs to an integer graph. docs/quantizing.md lists the stages in order."""
