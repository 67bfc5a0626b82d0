"""Takes native code out of the packages in the folder that it is given, and names any that needs it."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

_ENDINGS = {".so", ".pyd", ".dylib"}


def main() -> None:
    folder = Path(sys.argv[1])
    modules: dict[str, set[str]] = {}
    for package in importlib.metadata.distributions(path=[str(folder)]):
        for file in package.files or []:
            if _ENDINGS.intersection(file.suffixes):
                (folder / file).unlink(missing_ok=True)
                if not file.parts[0].endswith(".libs"):
                    modules.setdefault(package.name, set()).add(file.parts[0].partition(".")[0])

    # Many only run faster with it.
    def works_without(name: str) -> bool:
        tops = [top for top in modules[name] if (folder / top).is_dir()] or modules[name]
        command = [sys.executable, "-S", "-c", f"import {', '.join(tops)}"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    if native := [name for name in sorted(modules) if not works_without(name)]:
        sys.exit(f"The sandbox cannot run the native code of {', '.join(native)}. Use pure Python.")


if __name__ == "__main__":
    main()
