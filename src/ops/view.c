#include "ops/view.h"

#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"

ingot_status copy_views(const node *n, const tensor *in, tensor *out) {
  for (int i = 0; i < n->out_count; i++) {
    if (!has_output(n, out, i) || !tensor_count(&out[i])) continue;
    tensor view = out[i];
    int64_t offset = 0;
    REQUIRE(n->op->view(n, in, i, &view, &offset), "shape %s cannot be made from %s",
            tensor_shape_text(&out[i]).text, tensor_shape_text(in).text);
    view.data = element_address(in, offset);
    tensor_copy(&out[i], &view);
  }
  return INGOT_OK;
}

value *emit_reshape_to(patch *p, value *x, value_list lengths) {
  return patch_node(p, &op_reshape, VALUES(x, emit_concat(p, lengths, 0)),
                    ATTRS(INT_ATTR("allowzero", 1)));
}
