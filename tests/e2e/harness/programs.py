"""Where the checkout, the binary under test and the servers' programs are."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("SLUICE_BINARY", ROOT / "build/sluice")).resolve()
SANITIZED = BINARY.exists() and bool(re.search(rb"__[at]san_init", BINARY.read_bytes()))
CACHE = Path(subprocess.check_output([ROOT / "dev", "cache"], text=True).strip())
NODE_MODULES = CACHE / "node/node_modules"


def missing(what):
    """Skip the test for want of `what`. In CI nothing may be missing, so there it fails."""
    message = f"MISSING {what}: see 'Servers' in tests/README.md"
    if os.environ.get("CI") == "true":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


@functools.cache
def version_of(path):
    return subprocess.check_output([path, "--version"], text=True)


def program(name, version=None):
    """The path of `name`: from Debian's PostgreSQL folders, PATH, or what `./dev` installed.

    `version` is a pattern that its --version must match.
    """
    folders = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin")),
        *map(Path, os.get_exec_path()),
        Path("/usr/sbin"),
        *sorted(CACHE.glob("conda/*/bin")),
    ]
    for path in (folder / name for folder in folders):
        if os.access(path, os.X_OK) and (version is None or re.search(version, version_of(path))):
            return path
    return missing(name if version is None else f"{name} ({version})")


def node():
    """Node 22 or later. NODE_MODULES holds the packages of tests/tools/package.json."""
    if not NODE_MODULES.exists():
        missing("the npm packages")
    return program("node", r"^v(2[2-9]|[3-9]\d)")


def corpus():
    """The folder of public test data. Without one the test is skipped."""
    if "SLUICE_TEST_CORPUS" not in os.environ:
        pytest.skip("SLUICE_TEST_CORPUS is not set")
    return Path(os.environ["SLUICE_TEST_CORPUS"])
