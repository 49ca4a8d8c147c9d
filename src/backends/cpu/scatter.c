// ScatterElements without a reduction. Exporters write the assignment of whole rows with indices
// that are expanded to every element, so those are read where they lie.
#include <string.h>

#include "backends/cpu/cpu.h"
#include "graph/walk.h"
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"
#include "ops/tensor/indices.h"

enum { INDICES = 1, UPDATES };

static bool scatter_accepts(const node *n) {
  return n->op == &op_scatter_elements && is_float32_of_any_rank(n) &&
         attr_string_is(n, "reduction", "none", "none");
}

static void scatter_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                            layout *out_layouts) {
  in_layouts[INDICES].kind = LAYOUT_ANY;
}

static void copy_data(const step *s, int64_t first, int64_t end, void *scratch) {
  memcpy((float *)s->out->data + first, (const float *)s->in->data + first,
         (size_t)(end - first) * sizeof(float));
}

static ingot_status scatter_run(const step *s, const run_env *env) {
  run_rows(s, env, copy_data, tensor_count(s->out), 1);
  const tensor *updates = &s->in[UPDATES], *y = s->out;
  const int axis = axis_attribute(s->layer.node, 0, y->rank);
  tensor target = *updates;  // Where each update would go for an index of 0.
  for (int i = 0; i < y->rank; i++) target.strides[i] = i == axis ? 0 : y->strides[i];
  walk w = walk_over((const tensor *[]){updates, &s->in[INDICES], &target}, 3);
  const int64_t length = walk_row_length(&w);
  const int64_t index_step = walk_row_stride(&w, 1), step_size = walk_row_stride(&w, 2);
  const bool is_whole = !index_step && step_size == 1;  // Whether a row goes to one place.
  for (int64_t row = 0, rows = walk_row_count(&w); row < rows; row++) {
    int64_t at[WALK_OPERANDS];
    walk_row_offsets(&w, row, at);
    float *to = (float *)y->data + at[2];
    const float *from = (const float *)updates->data + at[0];
    for (int64_t done = 0; done < length; done += is_whole ? length : CHUNK) {
      int64_t places[CHUNK], count = is_whole ? 1 : min_i64(CHUNK, length - done);
      PASS(load_places(y, axis, &s->in[INDICES], at[1] + done * index_step, index_step, count,
                       places));
      if (is_whole) memcpy(to + *places * y->strides[axis], from, (size_t)length * sizeof(float));
      for (int64_t i = 0; i < count && !is_whole; i++)
        to[(done + i) * step_size + places[i] * y->strides[axis]] = from[done + i];
    }
  }
  return INGOT_OK;
}

const kernel scatter_kernel = {"scatter", scatter_accepts, .layouts = scatter_layouts,
                               .run = scatter_run};
