"""The command line as the CMake functions run it, with the target and the options that a compiler's flags call for:

    python -m mcuplan.cli.for_cmake COMPILER_FILE compile model.tflite --target auto ...

COMPILER_FILE has the compiler on its first line, flags as for a shell on its second, and then CMake's compile options,
one on each line.
"""

import shlex
import sys
from itertools import pairwise
from pathlib import Path

from mcuplan.cli import main as run_command_line
from mcuplan.errors import UsageError
from mcuplan.toolchain.compiler_flags import detect


def _read_compiler(path: Path) -> list[str]:
    program, flags, *options = path.read_text().splitlines()
    words = [program, *shlex.split(flags)]
    for option in filter(None, options):
        words += shlex.split(option.removeprefix("SHELL:")) if option.startswith("SHELL:") else [option]
    # A header that is forced in may not be generated yet, and it has no say in the choice of a core.
    forced = ("-include", "-imacros")
    return [word for before, word in pairwise(["", *words]) if before not in forced and not word.startswith(forced)]


def main() -> None:
    compiler_file, *arguments = sys.argv[1:]
    try:
        target, options = detect(_read_compiler(Path(compiler_file)))
    except UsageError as error:
        sys.exit(f"mcuplan: {error}")
    arguments = [target if pair == ("--target", "auto") else pair[1] for pair in pairwise(["", *arguments])]
    sys.argv[1:] = [*arguments, *options]
    run_command_line()


if __name__ == "__main__":
    main()
