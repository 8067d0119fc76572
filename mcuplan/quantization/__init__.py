"""Makes an integer graph from a float graph and typical inputs. docs/quantizing.md lists the stages in order."""
