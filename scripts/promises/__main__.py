"""Adds what a build offers to the list: python -m promises BUILD"""

import sys
from pathlib import Path

from . import add_to_list, broken, present, read_list

offered = present(Path(sys.argv[1]).resolve())
if lost := broken(read_list(), offered):
    sys.exit("\n  ".join(["These were promised and are gone; bring them back:", *lost]))
print("\n".join(f"+ {entry}" for entry in add_to_list(offered)) or "Nothing is new.")
