"""Every file that a command writes goes through here, under the rule that `replacing` states."""

from mcuplan.files.reading import read_bytes, read_text
from mcuplan.files.replacing import refuse_overwriting, write_folder, write_generated
from mcuplan.files.writing import write_files

__all__ = ["read_bytes", "read_text", "refuse_overwriting", "write_files", "write_folder", "write_generated"]
