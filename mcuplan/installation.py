"""What is installed: the version, and the folders that ship beside the Python."""

from pathlib import Path

VERSION = "0.3.0"

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds these folders inside the package; a checkout holds them at its top level.
_ROOT = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
FIRMWARE = _ROOT / "firmware"
CMAKE = _ROOT / "cmake"
