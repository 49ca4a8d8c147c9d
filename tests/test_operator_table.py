"""The operator table against the manual, and against ONNX's schemas."""

import onnx

from libingot import BUILD_DIR
from operator_table import PAGE, page, read_operators


def test_the_manual_is_up_to_date():
    assert PAGE.read_text() == page(read_operators(BUILD_DIR)), "run `make docs`"


def test_operators_work_from_opset_7_or_their_first():
    first = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        key = schema.domain, schema.name
        first[key] = min(first.get(key, schema.since_version), schema.since_version)
    standard = [o for o in read_operators(BUILD_DIR) if (o.domain, o.name) in first]
    assert len(standard) > 200
    assert [
        o.name for o in standard if o.since > max(first[o.domain, o.name], 7 * (not o.domain))
    ] == []
