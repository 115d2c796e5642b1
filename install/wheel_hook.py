"""Puts the command, its library, the headers and the compiled module into the wheel."""

from __future__ import annotations

import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Stage(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        prefix = Path(self.folder.name)
        module = prefix / "_native.abi3.so"
        subprocess.run([Path(self.root, "scripts/stage.sh"), prefix, module], check=True)
        system = os.environ.get("WHEEL_PLATFORM", "linux")
        build_data["tag"] = f"cp39-abi3-{system}_{platform.machine()}"
        build_data["pure_python"] = False
        build_data["force_include"][str(module)] = f"rexec/{module.name}"
        build_data["shared_scripts"][str(prefix / "bin/rexec")] = "rexec"
        # `pip install --target` drops a folder named lib.
        for name, place in {"include": "include", "lib": "libexec", "share": "share"}.items():
            build_data["shared_data"][str(prefix / name)] = place

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
