"""Makes a Python 3.13 virtual environment in which TFX loads, and installs uv in it.

Usage: python3 scripts/make_venv.py FOLDER

This file runs on whichever Python the user has, so it keeps to old syntax.
"""

from __future__ import annotations

import asyncio
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = (ROOT / ".python-version").read_text().strip()
GLIBC = "2.39"  # The oldest on which TFX's Linux wheels load.
# The private Python loads these itself, so that no wheel brings in the system's older ones.
PRELOADED = ["libstdc++.so.6", "libgcc_s.so.1", "libm.so.6", "librt.so.1", "libdl.so.2"]
PRELOADED += ["libpthread.so.0", "libutil.so.1", "libresolv.so.2"]
# For pyfarmhash, which has no wheel. conda-forge's own flags break in a path with a space.
COMPILERS = {"CC": "cc", "CXX": "c++", "CFLAGS": "-O2", "CXXFLAGS": "-O2"}
COMPILERS.update(LDSHARED="cc -shared", LDCXXSHARED="c++ -shared")


def main(folder: Path) -> None:
    """Fills `folder`, which must be new, empty or an earlier virtual environment."""
    libc, libc_version = platform.libc_ver()
    system = (sys.platform, platform.machine(), libc)
    if system not in [("linux", "x86_64", "glibc"), ("darwin", "arm64", "")]:
        sys.exit("TFX has no build for this platform, so use the image: see docs/deploying.md.")
    if not shutil.which("c++"):
        sys.exit("TFX needs a C++ compiler to build pyfarmhash: install g++, or use the image.")
    if folder.exists() and any(folder.iterdir()) and not (folder / "pyvenv.cfg").exists():
        sys.exit(f"{folder} holds files and is not a virtual environment, so it was left alone.")
    old_glibc = libc == "glibc" and _numbers(libc_version) < _numbers(GLIBC)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "pyvenv.cfg").touch()  # So that a run that was interrupted can be repeated.
    with tempfile.TemporaryDirectory() as tools:
        uv = _install_tools(Path(tools))
        create = [uv, "venv", "-q", "--no-project", "--allow-existing", str(folder), "--python"]
        if old_glibc or subprocess.call([*create, VERSION]) or not _has_headers(folder):
            _run(*create, _conda_python(folder / "python", old_glibc))
        if libc == "glibc":
            os.environ.update(COMPILERS)
        pins = ["--constraint", "constraints.txt"]
        _run(uv, "pip", "install", "--quiet", "--python", folder, "uv", "pyfarmhash", *pins)


def _install_tools(folder: Path) -> str:
    """Makes py-rattler importable, and returns the path of uv."""
    python: Path | str = sys.executable
    if not importlib.util.find_spec("pip"):
        if not importlib.util.find_spec("ensurepip"):
            sys.exit(f"{python} has neither pip nor venv: install one, or set PYTHON to another.")
        venv.create(folder / "pip", with_pip=True, symlinks=True)
        python = folder / "pip/bin/python"
    _run(python, "-m", "pip", "install", "-qq", "--target", folder, "uv", "py-rattler")
    sys.path.insert(0, str(folder))
    return str(folder / "bin/uv")


def _has_headers(folder: Path) -> bool:
    """Whether extensions can be built. Debian's Python comes without its headers."""
    code = "import os, sysconfig; exit(not os.path.exists(sysconfig.get_config_h_filename()))"
    return subprocess.call([folder / "bin/python", "-c", code]) == 0


def _conda_python(prefix: Path, private_glibc: bool) -> Path:
    """Installs conda-forge's Python in `prefix`, if need be with a newer glibc of its own."""
    import rattler

    print(f"Getting Python {VERSION} from conda-forge", file=sys.stderr)
    specs = [f"python={VERSION}"]
    if private_glibc:
        specs += [f"sysroot_linux-64={GLIBC}", "libstdcxx", "patchelf"]
    host = rattler.VirtualPackage.detect()
    packages = asyncio.run(rattler.solve(["conda-forge"], specs, virtual_packages=host))
    asyncio.run(rattler.install(packages, prefix, show_progress=False))
    python = prefix / f"bin/python{VERSION}"
    if private_glibc:
        lib64 = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
        # The installed file may be a hard link into the package cache, so a copy is patched.
        patched = shutil.copy(python, prefix / "bin/patched")
        patchelf = prefix / "bin/patchelf"
        _run(patchelf, "--set-interpreter", lib64 / "ld-linux-x86-64.so.2", patched)
        _run(patchelf, "--force-rpath", "--set-rpath", f"{lib64}:{prefix / 'lib'}", patched)
        _run(patchelf, *[word for name in PRELOADED for word in ("--add-needed", name)], patched)
        os.replace(patched, python)
    return python


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _run(*command: Path | str) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
