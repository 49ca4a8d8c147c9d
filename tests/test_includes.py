"""Includes point one way, and the check of that sees each kind of fault."""

from pathlib import Path

import pytest

from check_includes import faults


def test_includes_point_one_way():
    assert not (found := list(faults(Path(__file__).parents[1]))), "\n".join(found)


@pytest.mark.parametrize(
    ("source", "name", "header", "message"),
    [
        ("src/graph/a.c", '"ops/b.h"', "src/ops/b.h", "src/ops comes after src/graph"),
        ("include/a.h", "<base/b.h>", "src/base/b.h", "src/base comes after include"),
        ("apps/python/a.c", '"../cli/b.h"', "apps/cli/b.h", "apps/cli comes after apps/python"),
        ("apps/serve/a.c", '"runtime/b.h"', "src/runtime/b.h", "a client of the public API"),
        ("python/native/a.c", '"base/pool.h"', "src/base/pool.h", "a client of the public API"),
        ("apps/video/a.c", '"config/b.h"', "apps/serve/config/b.h", "stay apart"),
        ("src/backends/gpu/a.c", '"../cpu/b.h"', "src/backends/cpu/b.h", "stay apart"),
        ("src/base/a.c", '"../../tests/b.h"', "tests/b.h", "outside the product"),
        ("src/new/a.c", '"base/b.h"', "src/base/b.h", "has no place in the order"),
    ],
)
def test_a_wrong_include_is_found(tmp_path, source, name, header, message):
    for path, text in (source, f"#include <stdio.h>\n#include {name}\n"), (header, ""):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    (fault,) = faults(tmp_path)
    assert fault.startswith(source)
    assert message in fault
