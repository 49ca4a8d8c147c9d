"""Prints the results as Markdown tables, a row as soon as it is measured."""

from collections.abc import Sequence
from statistics import median

from chains import Chain
from changing_shapes import MEMORY_MODEL, TIMED_MODEL, ChangingShapes
from engines import INGOT, ONNX_RUNTIME, OPENVINO, PEERS
from integers import IntegerSpeed
from real.speed import RealSpeed
from speed import Ratio, Speed, layers_not_held
from startup import MEASURES, Startup


class Table:
    def __init__(self, first_width: int) -> None:
        self.first_width = first_width
        self.widths: list[int] = []

    def add(self, row: dict[str, str]) -> None:
        """The first row's keys become the headings."""
        if not self.widths:
            self.widths = [max(len(heading), len(cell)) for heading, cell in row.items()]
            self.widths[0] = self.first_width
            print()
            self.line(list(row))
            self.line(["-" * self.first_width, *("-" * (w - 1) + ":" for w in self.widths[1:])])
        self.line(list(row.values()))

    def line(self, cells: Sequence[str]) -> None:
        padded = [cell.rjust(width) for cell, width in zip(cells, self.widths, strict=True)]
        print("|", " | ".join([cells[0].ljust(self.first_width), *padded[1:]]), "|", flush=True)


def threads_text(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def ratio_text(ratio: Ratio) -> str:
    return f"{ratio.median:.2f}x ({ratio.lower_quartile:.2f}-{ratio.upper_quartile:.2f})"


def speed_row(speed: Speed, capped_isa: str | None) -> dict[str, str]:
    engines, peer = speed.engines, speed.engines[speed.faster_peer]
    row = {"Model": speed.model, "GFLOP": f"{speed.flops / 1e9:.2f}"}
    row |= {
        f"{name} ms": f"{engines[name].median_ms:.2f}"
        for name in (INGOT, *PEERS)
        if name in engines
    }
    if INGOT in engines:
        row["Over faster peer"] = ratio_text(speed.ratios[INGOT])
        row["Of peak"] = f"{engines[INGOT].share_of_peak:.0%}"
    row["Peer of peak"] = f"{peer.share_of_peak:.0%}"
    if "untuned" in engines:
        row["Untuned ms"] = f"{engines['untuned'].median_ms:.2f}"
        row["Untuned over tuned"] = ratio_text(speed.ratios["untuned over tuned"])
        row["Untuned over peer"] = ratio_text(speed.ratios["untuned"])
    if "capped" in engines:
        row[f"{capped_isa} ms"] = f"{engines['capped'].median_ms:.2f}"
        row[f"{capped_isa} over uncapped"] = ratio_text(speed.ratios["capped"])
    if "capped peer" in engines:
        row[f"{OPENVINO} {capped_isa} ms"] = f"{engines['capped peer'].median_ms:.2f}"
        row[f"{capped_isa} over held peer"] = ratio_text(speed.ratios["capped over capped peer"])
        row["Its layers not held"] = str(layers_not_held(engines["capped peer"].settings))
    if INGOT in engines:
        row["Error"] = f"{engines[INGOT].distance:.1e}"
    row["Turns"] = str(len(peer.turns_ms))
    return row


def integer_row(speed: IntegerSpeed) -> dict[str, str]:
    ms = {role: f"{median(turns):.2f}" for role, turns in speed.turns_ms.items()}
    return {
        "Model": speed.model,
        **{f"{role.upper()} ms": ms[role] for role in ("fp32", "bf16", "int8")},
        **{
            f"{peer} ms": f"{ms[speed.best_forms[peer]]} ({speed.best_forms[peer]})"
            for peer in PEERS
        },
        "Over FP32": ratio_text(speed.over_fp32),
        "Over faster peer": ratio_text(speed.over_faster_peer),
        "File": f"{speed.share_of_fp32_file:.1%}",
        "Error": f"{speed.errors['int8']:.1e}",
        "Turns": str(len(speed.turns_ms["int8"])),
    }


def real_row(speed: RealSpeed) -> dict[str, str]:
    shares = speed.reference_shares
    return {
        "Model": speed.model,
        "Exporter": speed.exporter,
        **{f"{engine} ms": f"{ms:.1f}" for engine, ms in speed.median_ms.items()},
        f"Over {ONNX_RUNTIME}": ratio_text(speed.ratio),
        "Error": f"{speed.error:.1e}",
        "In reference kernels": f"{sum(shares.values()):.1%}",
        "Most of that in": next(iter(shares), ""),
        "Turns": str(len(speed.turns_ms[INGOT])),
    }


def print_changing_shapes(shapes: ChangingShapes) -> None:
    print(f"\n{TIMED_MODEL} at a new length on every call, on {threads_text(shapes.threads)}")
    Table(len("Calls")).add(
        {
            "Calls": str(shapes.calls),
            "New, mean ms": f"{shapes.new_mean_ms:.2f}",
            "Warmed, mean ms": f"{shapes.warmed_mean_ms:.2f}",
            "New over warmed": f"{shapes.new_mean_ms / shapes.warmed_mean_ms:.3f}x",
            "By pairs": ratio_text(shapes.pair_ratio),
        }
    )
    print(f"\n{MEMORY_MODEL} at a new batch and length on every call")
    readings = {f"{n:,}": f"{size / 1e6:.1f}" for n, size in shapes.resident_bytes.items()}
    Table(len("After shapes")).add({"After shapes": "Resident MB", **readings})


def chain_row(chain: Chain) -> dict[str, str]:
    times = {f"{n:,} nodes, s": f"{seconds:.2f}" for n, seconds in chain.load_seconds.items()}
    return {
        "Chain": chain.kind,
        **times,
        "Growth for each node": ratio_text(chain.growth),
        "In user time": ratio_text(chain.user_growth),
    }


def print_startup(startup: Startup) -> None:
    threads = threads_text(startup.threads)
    print(f"\nStarting {startup.model} on {threads}, medians of {startup.rounds} fresh processes")
    headings = ("Engine (form)", "First result ms", "Peak MB", "Growth MB")
    rows = {
        label: [f"{cost[key] / (1e6 if key.endswith('bytes') else 1):.1f}" for key in MEASURES]
        for label, cost in startup.medians.items()
    }
    for label, share in (
        ("Ingot over the best peer", startup.ingot_share),
        ("Ingot over the best from ONNX", startup.ingot_share_of_plain),
    ):
        if share:
            rows[label] = [f"{share[key]:.2f}x" for key in MEASURES]
    table = Table(max(map(len, rows)))
    for label, cells in rows.items():
        table.add(dict(zip(headings, [label, *cells], strict=True)))
