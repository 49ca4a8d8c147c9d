"""The manual's pages, and the blocks of code in them.

An indented block holds shell commands. Any other is fenced, and names its language. One whose first
line is a comment with a file's name is that file.
"""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(\w*)\n(?s:(.*?))^```|(?<=\n\n)(?: {4}.*\n)+", re.MULTILINE)


class Block(NamedTuple):
    place: str
    language: str
    text: str

    @property
    def file_name(self):
        named = re.match(r"(?:#|//) (\S+\.\w+)\n", self.text)
        return named and named[1]

    def parts(self):
        """What runs as one: each command, without its comment, or else the whole block."""
        if self.language != "sh":
            return [self.text]
        lines = re.sub(r"\\\n *", "", self.text).splitlines()
        return [re.sub(r" +# .*", "", line).strip() for line in lines if line.strip()]


def pages():
    """Their paths from the root."""
    folders = [ROOT / name for name in ("docs", "examples", "deploy")]
    found = [*ROOT.glob("*.md"), *(page for folder in folders for page in folder.rglob("*.md"))]
    return sorted(str(page.relative_to(ROOT)) for page in found)


def parse(page, text):
    return [
        Block(
            f"{page}:{text.count(chr(10), 0, found.start()) + 1}",
            "sh" if found[1] is None else found[1],
            found[0] if found[1] is None else found[2],
        )
        for found in BLOCK.finditer(text)
    ]


def blocks(page):
    return parse(page, (ROOT / page).read_text())


def prose(page):
    return BLOCK.sub("", (ROOT / page).read_text())


def python_examples(page):
    return {block.place: block.text for block in blocks(page) if block.language == "python"}
