"""Puts the library and its generated bindings into the wheel."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from ctypesgen.main import main as generate
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARY = "libdnnl.so.3"


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("cargo"):
            raise RuntimeError("building oxidnn needs Rust's cargo: see https://rustup.rs")
        root, profile = Path(self.root), os.environ.get("OXIDNN_PROFILE", "release")
        subprocess.run(["cargo", "build", "--lib", "--locked", "--profile", profile], cwd=root, check=True)
        library = root / os.environ.get("CARGO_TARGET_DIR", "target") / profile / "libdnnl.so"

        self.folder = tempfile.TemporaryDirectory()
        bindings = Path(self.folder.name) / "raw.py"
        headers = sorted(map(str, root.glob("include/**/*.h")))
        generate(["--no-macro-warnings", "-l", LIBRARY, "-I", f"{root}/include", *headers, "-o", str(bindings)])

        build_data["force_include"] |= {str(library): f"oxidnn/{LIBRARY}", str(bindings): "oxidnn/raw.py"}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
