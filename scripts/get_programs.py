"""Installs the servers that tests/cluster starts on loopback, from conda-forge.

Usage: .venv/bin/python scripts/get_programs.py FOLDER
"""

import asyncio
import sys

import rattler

PROGRAMS = ["minio-server=2025.01", "kubernetes-server=1.34", "etcd=3.4"]


async def install(folder: str) -> None:
    """Puts the programs in `folder`/bin."""
    host = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], PROGRAMS, virtual_packages=host)
    await rattler.install(packages, folder, show_progress=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(install(sys.argv[1]))
