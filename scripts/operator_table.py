"""Rewrites the tables of docs/operators.md from the library's own. `make docs` runs it."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).resolve().parents[1] / "docs/operators.md"
MARKER = "<!-- `make docs` writes everything below from the operators' definitions. -->\n"


class Operator(NamedTuple):
    domain: str
    name: str
    since: int
    notes: str


def read_operators(build_dir: Path) -> list[Operator]:
    text = subprocess.check_output([build_dir / "list_operators"], text=True)
    rows = (line.split("\t") for line in text.splitlines())
    listed = [Operator(domain, name, int(since), notes) for domain, name, since, notes in rows]
    return sorted([*listed, Operator("", "Constant", 1, "")])  # The reader takes this one itself.


def page(operators: list[Operator]) -> str:
    lines = [PAGE.read_text().split(MARKER)[0] + MARKER.rstrip()]
    for domain in sorted({operator.domain for operator in operators}):
        by_notes: dict[str, list[str]] = defaultdict(list)
        for operator in operators:
            if operator.domain == domain:
                by_notes[operator.notes].append(f"`{operator.name}`")
        lines += ["", f"## {domain or 'ai.onnx'}", "", " ".join(by_notes.pop("", []))]
        if by_notes:
            lines += ["", "| Operators | Limits and choices |", "|---|---|"]
            lines += [f"| {' '.join(names)} | {notes} |" for notes, names in by_notes.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(read_operators(Path(sys.argv[1]))))
