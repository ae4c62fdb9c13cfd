"""The source of the first release, from git, to run beside this checkout."""

import subprocess

from .paths import ROOT

FORMAT_1 = "04e65b6"


def first_release(folder):
    """Makes `folder`, with the package in it."""
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", FORMAT_1, "a2a_temporal"], cwd=ROOT)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    return folder
