"""Judges the GPU benchmark's measurements, and writes them as Markdown and as JSON."""

import json
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gpu_targets import CONTENDERS, PYTORCH, Task

Outcome = dict[str, Any]
Outcomes = list[tuple[Task, Outcome]]

# Ingot's error may be this many times PyTorch's, or else as small as float32's.
TIMES_PYTORCH, NEGLIGIBLE_ERROR = 2, 1e-4
# INT8's beside its error on the CPU, and a variant's beside the least of any variant.
TIMES_CPU, TIMES_LEAST = 1.5, 3


def figure(name: str, value: float, target: float | None = None, note: str = "") -> dict[str, Any]:
    """A measurement that is no row of times. More is better."""
    return {"name": name, "value": value, "target": target, "note": note}


def speed(task: Task, outcome: Outcome) -> float | None:
    """What a row's target is for: Ingot over PyTorch's best, or INT8 over FP16."""
    ms = outcome.get("ms", {})
    ours, theirs = ("int8", ("ingot",)) if task.is_int8 else ("ingot", PYTORCH)
    rivals = [ms[name] for name in theirs if name in ms]
    return float(min(rivals) / ms[ours]) if rivals and ours in ms else None


def wrong_results(task: Task, outcome: Outcome) -> list[str]:
    errors = outcome.get("errors", {})
    limits = {
        "ingot": TIMES_PYTORCH * errors.get("eager", 0.05),
        "int8": TIMES_CPU * errors.get("int8 on the CPU", 1),
    }
    if task.part == "features":
        least = min([0.05, *(error for error in errors.values() if error >= 0)])
        limits = dict.fromkeys(errors, TIMES_LEAST * least)
    return [
        f"{name}: the error is {errors[name]:.1e}, over {limit:.1e}"
        for name, limit in limits.items()
        if not errors.get(name, 0) <= max(limit, NEGLIGIBLE_ERROR)
    ]


def problems(task: Task, outcome: Outcome) -> list[str]:
    failures = [f"{name}: {reason}" for name, reason in outcome["failures"].items()]
    return failures + wrong_results(task, outcome)


def verdict(value: float | None, target: float | None, is_sound: bool) -> str:
    if value is None or target is None:
        return ""
    return "NO" if value < target else "yes" if is_sound else "unsure"


def faults(task: Task, outcome: Outcome) -> bool:
    pairs = [(f["value"], f["target"]) for f in outcome.get("figures", [])]
    pairs.append((speed(task, outcome), task.target))
    return bool(problems(task, outcome)) or any(verdict(*pair, True) == "NO" for pair in pairs)


def cell(number: float | None, form: str) -> str:
    return "" if number is None else format(number, form)


def markdown(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if rows else ""


def times_table(outcomes: Outcomes) -> str:
    outcomes = [(task, outcome) for task, outcome in outcomes if task.target]
    names = [n for n in CONTENDERS if any(n in outcome.get("ms", {}) for _, outcome in outcomes)]
    is_int8 = any(task.is_int8 for task, _ in outcomes)
    ours, theirs = ("int8", "int8 on the CPU") if is_int8 else ("ingot", "eager")
    heads = ["Model, batch", *names, "Over FP16" if is_int8 else "Over PyTorch", "Target", "Met"]
    heads += ["Of the ceiling", "Error", "On the CPU" if is_int8 else "PyTorch's", "Launches"]
    rows = []
    for task, outcome in outcomes:
        ratio, errors, engine = (
            speed(task, outcome),
            outcome.get("errors", {}),
            outcome.get(ours, {}),
        )
        rows.append(
            [
                task.title,
                *(cell(outcome.get("ms", {}).get(name), ".3f") for name in names),
                cell(ratio, ".2f"),
                cell(task.target, ".2f"),
                verdict(ratio, task.target, not problems(task, outcome)),
                cell(engine.get("share_of_ceiling"), ".0%"),
                cell(errors.get(ours), ".1e"),
                cell(errors.get(theirs), ".1e"),
                cell(engine.get("launches"), "d"),
            ]
        )
    return markdown(heads, rows)


def features_table(outcomes: Outcomes) -> str:
    names = list(dict.fromkeys(name for _, outcome in outcomes for name in outcome.get("ms", {})))
    rows = [
        [task.title, *(cell(outcome.get("ms", {}).get(name), ".3f") for name in names)]
        for task, outcome in outcomes
    ]
    return markdown(["Model, batch", *names], rows)


def figures_table(outcomes: Outcomes) -> str:
    rows = [
        [
            f["name"],
            cell(f["value"], ",.0f" if f["value"] >= 10 else ".3g"),
            cell(f["target"], ",g"),
            verdict(f["value"], f["target"], not problems(task, outcome)),
            f["note"],
        ]
        for task, outcome in outcomes
        for f in outcome.get("figures", [])
    ]
    return markdown(["Measure", "Figure", "Target", "Met", "Note"], rows)


def describe_cards() -> str:
    if not shutil.which("nvidia-smi"):
        return "nvidia-smi is not installed"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    said = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return "; ".join(line.replace(", ", ", driver ") for line in said.splitlines())


class Report:
    """Two files, which are brought up to date as each task ends, in case the whole is cut short."""

    def __init__(self, folder: Path, device: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.machine = folder / "bench-gpu.md", f"On {device}: {describe_cards()}"
        self.outcomes: Outcomes = []

    def section(self, part: str) -> str:
        outcomes = [(task, outcome) for task, outcome in self.outcomes if task.part == part]
        times: Callable[[Outcomes], str] = features_table if part == "features" else times_table
        notes = [f"- {task.title}: {text}\n" for task, x in outcomes for text in problems(task, x)]
        notes += [f"- {task.title}: {x['skipped']}\n" for task, x in outcomes if "skipped" in x]
        pieces = [f"## {part}\n", times(outcomes), figures_table(outcomes), "".join(notes)]
        return "\n".join(filter(None, pieces))

    def add(self, task: Task, outcome: Outcome) -> None:
        self.outcomes.append((task, outcome))
        peers = sorted({x["pytorch"] for _, x in self.outcomes if "pytorch" in x})
        machine = "; PyTorch ".join([self.machine, *peers])
        parts = dict.fromkeys(task.part for task, _ in self.outcomes)
        head = f"{machine}. Times are median milliseconds.\n"
        self.path.write_text("\n".join([head, *map(self.section, parts), ""]))
        entries = [
            {"part": t.part, "title": t.title, "target": t.target, "speed": speed(t, x), **x}
            for t, x in self.outcomes
        ]
        whole = {"machine": machine, "results": entries}
        self.path.with_suffix(".json").write_text(json.dumps(whole, indent=1))
