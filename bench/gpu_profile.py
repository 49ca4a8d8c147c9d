"""An engine's share of the card's ceiling and its slowest layers, from Ingot's own profile."""

from collections import Counter
from functools import cache
from typing import Any

import torch

from libingot import Engine

RUNS, SLOWEST = 10, 15
FIELDS = ("kind", "name", "op", "kernel", "tactic", "precision", "shape", "ms", "bound")


@cache
def product_flops_a_second(device: str) -> float:
    """Of PyTorch's large FP16 product. On Hopper it passes the profile's probe of mma."""
    if device == "cpu":
        return 0
    side, repeats = 8192, 10
    factor = torch.randn(side, side, device=device, dtype=torch.float16)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(2):
        start.record()
        for _ in range(repeats):
            torch.mm(factor, factor)
        end.record()
    end.synchronize()
    return 2e3 * side**3 * repeats / float(start.elapsed_time(end))


def floor_ms(row: dict[str, Any], product_rate: float) -> float:
    """The least time for a layer's arithmetic or for its bytes. Copies and gaps need none."""
    if row["kind"] != "layer":
        return 0
    arithmetic = row["ms"] * row.get("flops_share", 0)
    if product_rate:
        arithmetic = min(arithmetic, 1e3 * row["flops"] / product_rate)
    return float(max(arithmetic, row["ms"] * row.get("bytes_share", 0)))


def profiled(engine: Engine, ms: float, torch_device: str) -> dict[str, Any]:
    """`ms` is the time of a plain run, on the inputs that the engine still has."""
    profile, rate = engine.profile(RUNS), product_flops_a_second(torch_device)
    rows = sorted(profile["rows"], key=lambda row: -row["ms"])
    by_tactic: Counter[str] = Counter()
    for row in rows:
        row["floor_ms"] = floor_ms(row, rate)
        by_tactic[f"{row.get('kernel') or row['kind']} {row.get('tactic', '')}".strip()] += row[
            "ms"
        ]
    return {
        "share_of_ceiling": sum(row["floor_ms"] for row in rows) / ms,
        "product_flops_per_second": rate,
        "slowest": [
            {key: row[key] for key in (*FIELDS, "floor_ms") if key in row} for row in rows[:SLOWEST]
        ],
        "ms_by_tactic": dict(by_tactic.most_common()),
        "profile": profile,
    }
