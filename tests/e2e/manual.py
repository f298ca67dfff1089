"""Lets tests use what docs/operations.md tells people to use."""

import re

from harness import ROOT

OPERATIONS = (ROOT / "docs/operations.md").read_text()


def operations_block(heading):
    """The first code block under this heading."""
    section = OPERATIONS.partition(f"# {heading}\n")[2]
    return re.search(r"^```\w*\n(.*?)^```", section, re.DOTALL | re.MULTILINE)[1]
