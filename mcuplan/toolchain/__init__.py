"""The compilers that build generated code, and the runners that execute it."""
