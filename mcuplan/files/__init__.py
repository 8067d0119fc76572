"""Every file that a command writes goes through here, under the rule that `replacing` states."""

from mcuplan.files.reading import one_command, protect, read_bytes, read_text, unprotect
from mcuplan.files.replacing import refuse_namesake, write_folder, write_generated
from mcuplan.files.writing import refuse_overwriting, write_files

__all__ = [
    "one_command",
    "protect",
    "read_bytes",
    "read_text",
    "refuse_namesake",
    "refuse_overwriting",
    "unprotect",
    "write_files",
    "write_folder",
    "write_generated",
]
