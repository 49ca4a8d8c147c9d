// TensorRT's text caches: a heading, then a line "NAME: HEX" for each tensor. The digits are the
// bits of a float32 scale, and 127 times that is the largest magnitude.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/half.h"
#include "ops/activation.h"
#include "ops/ops.h"
#include "precision/calibration_cache.h"
#include "precision/coding_plan.h"

static const char blanks[] = " \t\r\n";

static const char *skip_to_heading(const char *text) { return text + strspn(text, blanks); }

bool is_tensorrt_cache(const char *text) { return !strncasecmp(skip_to_heading(text), "TRT-", 4); }

// TensorRT's ranges are symmetric. Where the graph shows that a tensor is never far below zero, the
// codes that would be wasted there make the steps finer.
static float lowest_possible(const value *v, int depth) {
  const node *n = v->producer;
  if (!n || !depth) return -INFINITY;
  if (n->op == &op_mul) {
    for (int side = 0; side < 2; side++) {
      const node *gate = producer_if(n->in[side], &op_sigmoid);
      if (gate && gate->in[0] == n->in[1 - side]) return -0.2785F;
    }
  }
  if (moves_codes(n)) {
    float low = 0;
    for (int i = 0; i < (n->op == &op_concat ? n->in_count : 1); i++)
      low = fminf(low, lowest_possible(n->in[i], n->op == &op_concat && depth > 2 ? 2 : depth - 1));
    return low;
  }
  activation a = activation_of(n);
  switch (a.kind) {
    case ACTIVATION_CLAMP: return fminf(a.alpha, 0);
    case ACTIVATION_SIGMOID:
    case ACTIVATION_HARD_SIGMOID: return 0;
    case ACTIVATION_HARD_SWISH: return -0.375F;
    default: return -INFINITY;
  }
}

static const char *trimmed_end(const char *start, const char *end) {
  while (end > start && strchr(blanks, end[-1])) end--;
  return end;
}

// False if the line has another form.
static bool read_line(const char *start, const char *end, statistics *s, const map *values) {
  const char *digits = end;
  while (digits > start && isxdigit((unsigned char)digits[-1])) digits--;
  const char *colon = trimmed_end(start, digits);
  if (digits == end || end - digits > 8 || colon == start || *--colon != ':') return false;
  float reach = 127 * float_from_bits((uint32_t)strtoul(digits, NULL, 16));
  // Fewer digits are a zero, or a line that was cut.
  if (end - digits < 7 && reach != 0) return false;
  const value *v = map_get(values, start, (size_t)(trimmed_end(start, colon) - start));
  if (!v || !isnormal(reach) || reach < 0) return true;
  tensor_statistics *t = &s->tensors[v->id];
  t->has_ranges = true;
  for (int m = 0; m < METHOD_COUNT; m++)
    t->ranges[m] = (range){fmaxf(-reach, lowest_possible(v, 4)), reach};
  return true;
}

static ingot_status check_coverage(const statistics *s, const graph *g) {
  int needed = 0, found = 0;
  const value *missing = NULL;
  FOR_EACH_NODE (n, g) {
    layer_kind kind = weight_layer_of(n).kind;
    if (!kind || kind == LAYER_TABLE) continue;
    needed++;
    found += s->tensors[n->in[0]->id].has_ranges;
    if (!missing && !s->tensors[n->in[0]->id].has_ranges) missing = n->in[0];
  }
  if (!missing || 2 * found >= needed) return INGOT_OK;
  return fail(
      INGOT_INVALID_ARGUMENT,
      "the cache is from another model: it has the inputs of %d of this one's %d layers, and "
      "lacks '%s'; calibrate again",
      found, needed, missing->name);
}

ingot_status tensorrt_cache_read(const char *text, statistics *s, const graph *g,
                                 const map *values) {
  const char *heading = skip_to_heading(text);
  int number = 1;
  for (const char *line = text; *line; number++) {
    const char *end = line + strcspn(line, "\n"), *start = line + strspn(line, " \t");
    if (line > heading && start < end && !read_line(start, trimmed_end(start, end), s, values))
      return fail(
          INGOT_INVALID_ARGUMENT,
          "line %d is not a tensor's name, a colon and 8 hexadecimal digits; copy the cache "
          "again",
          number);
    line = end + (*end != 0);
  }
  return check_coverage(s, g);
}
