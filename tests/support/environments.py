"""Side environments for programs that cannot share ours: other releases of the A2A SDK, other frameworks, Node.

Each is built once for its list of packages and kept in the user's cache, for every checkout. Pin every version. The
installers use whatever registry the machine is set up for.
"""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys

import rattler
import uv
from platformdirs import user_cache_path

CACHE = user_cache_path("a2a-temporal") / "test-environments"


def python_environment(*packages):
    """The interpreter of a virtual environment with these requirements. Run it with `-I`, to keep our path out."""

    def build(folder):
        _run([uv.find_uv_bin(), "venv", "--no-project", "--python", sys.executable, "venv"], folder)
        _run([uv.find_uv_bin(), "pip", "install", "--python", "venv/bin/python", *packages], folder)

    return _built("python", [sys.base_prefix, sys.version, *sorted(packages)], build) / "venv" / "bin" / "python"


def node_environment(*packages):
    """A folder whose `node_modules` has these packages, each given as NAME@VERSION. See `with_node_modules`."""

    def build(folder):
        (folder / "package.json").write_text('{"private": true}')
        _run(["npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--prefer-offline", *packages], folder)

    return _built("node", [_run(["node", "--version"]), *sorted(packages)], build)


def with_node_modules(environment, folder, *files):
    """Copies scripts into `folder` beside a link to the packages, which is where Node looks. Gives `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "node_modules").symlink_to(environment / "node_modules")
    for file in files:
        shutil.copy(file, folder)
    return folder


def conda_environment(package):
    """A prefix with this package of conda-forge, given as NAME==VERSION."""

    async def install(folder):
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, folder, show_progress=False)

    return _built("conda", [package], lambda folder: asyncio.run(install(folder)))


def _built(kind, identity, build):
    folder = CACHE / f"{kind}-{hashlib.sha256(repr([str(CACHE), *identity]).encode()).hexdigest()[:16]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
            folder.mkdir()
            build(folder)
            (folder / "complete").touch()
    return folder


def _run(command, folder=None):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"`{' '.join(command)}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout
