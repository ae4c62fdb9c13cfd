"""Gets the `temporal` program on a machine that has none."""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

VERSION = "1.7.0"
_PROGRAM = "temporal.exe" if sys.platform == "win32" else "temporal"


class ServerError(Exception):
    """The server did not start. The message says why."""


async def temporal_executable() -> Path:
    """A pinned build in the user's cache, fetched on first use."""
    program = user_cache_path("a2a-temporal", ensure_exists=True) / f"{VERSION}-{_PROGRAM}"
    if not program.exists():
        print(f"Fetching Temporal's development server {VERSION}, once.", file=sys.stderr)
        # Moved into place whole, so that an interrupted or concurrent fetch leaves nothing broken.
        with tempfile.TemporaryDirectory(dir=program.parent) as staging:
            fetched = await _from_conda_forge(Path(staging)) or await _from_temporal(Path(staging))
            os.replace(shutil.copy2(fetched, Path(staging) / "whole"), program)
    return program


async def _from_conda_forge(staging: Path) -> Path | None:
    """None on a platform that conda-forge has no build for."""
    try:
        import rattler
        from rattler.exceptions import SolverError
    except ImportError:
        raise ServerError(
            "No `temporal` program is on PATH. Install Temporal's CLI, or the extra a2a-temporal[dev-server]."
        ) from None
    with contextlib.suppress(SolverError):
        records = await rattler.solve(
            ["conda-forge"], [f"temporalio-cli=={VERSION}"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, staging / "prefix", show_progress=False)
        return next((staging / "prefix").glob(f"**/bin/{_PROGRAM}"))
    return None


async def _from_temporal(staging: Path) -> Path:
    from temporalio.testing import WorkflowEnvironment

    # The SDK downloads only as part of starting a server.
    environment = await WorkflowEnvironment.start_local(
        download_dest_dir=str(staging), dev_server_download_version=f"v{VERSION}"
    )
    await environment.shutdown()
    return next(staging.glob("temporal-*"))
