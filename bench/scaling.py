"""Measures time and memory at ten times the usual sizes. docs/limits.md gives the method."""

import argparse
import sys
import tempfile
from pathlib import Path

import scaling_graphs as graphs
import scaling_jobs as jobs
from machine import processor_name
from scaling_jobs import Cost, Preparation, of_model
from tables import Table

FACTOR = 10
# A job that has outgrown the caches costs more for each part. A quadratic one comes to 100.
MOST_GROWTH = 20

ROWS: dict[str, tuple[int, Preparation]] = {
    "Elementwise nodes in a chain": (5000, of_model(graphs.chain)),
    "Dense nodes, half as many initialisers": (5000, of_model(graphs.layers)),
    "Convolutional nodes": (3000, of_model(graphs.convolutions)),
    "Branches into one Concat": (2000, of_model(graphs.joined)),
    "Nodes whose results wait together": (5000, of_model(graphs.alive)),
    "Inputs, and as many outputs": (1000, of_model(graphs.ends)),
    "Nodes of data-dependent size": (1000, of_model(graphs.segments)),
    "Ifs": (500, of_model(graphs.conditions)),
    "Weights, in MiB": (48, of_model(graphs.weighty)),
    "Models in a repository": (100, jobs.models),
    "Connections": (400, jobs.connections),
    "Video streams": (16, jobs.streams),
    "Calibration samples": (500, jobs.calibration_samples),
    "Calibrated nodes": (150, jobs.calibration_nodes),
}


def measure(prepare: Preparation, size: int, rounds: int) -> tuple[Cost, Cost]:
    """The least that the usual job and the larger one cost, as they take turns."""
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        pair = prepare(Path(small), size), prepare(Path(large), size * FACTOR)
        costs = [[Cost() for _ in range(rounds)] for _ in pair]
        for turn in range(rounds):
            for job, its_costs in zip(pair, costs, strict=True):
                job(its_costs[turn])
    usual, larger = (min(its_costs, key=lambda cost: cost.seconds) for its_costs in costs)
    return usual, larger


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rows whose names hold one of these")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(processor_name())
    table, too_steep = Table(max(map(len, ROWS))), []
    for name, (size, prepare) in ROWS.items():
        if arguments.words and not any(word.lower() in name.lower() for word in arguments.words):
            continue
        usual, larger = measure(prepare, size, arguments.rounds)
        time, memory = larger.seconds / usual.seconds, larger.peak_bytes / usual.peak_bytes
        table.add(
            {
                "Job": name,
                "Usual size": f"{size:,}",
                "Ten times": f"{size * FACTOR:,}",
                "CPU seconds": f"{larger.seconds:.2f}",
                "Time over usual": f"{time:.1f}x",
                "Peak MiB": f"{larger.peak_bytes / 2**20:.0f}",
                "Memory over usual": f"{memory:.1f}x",
            }
        )
        if max(time, memory) > MOST_GROWTH:
            too_steep.append(name)
    if too_steep:
        sys.exit(f"\nThese grew over {MOST_GROWTH} times: {'; '.join(too_steep)}")


if __name__ == "__main__":
    main()
