#include "precision/agreement.h"

#include <math.h>

#include "vision/results.h"

// A box counts from the threshold on, but its match needs only this share of it. Otherwise a score
// that moves from 0.251 to 0.249 would be a lost box.
static const double matching_leeway = 0.5;
static const double matching_overlap = 0.5;

typedef struct item_answer {
  ingot_vision_result *results;  // Best first.
  bool *taken;                   // Working memory for matching.
  size_t count, counted;
} item_answer;

const char *measure_name(measure m) {
  return m == MEASURE_TOP1 ? "top-1" : m == MEASURE_BOXES ? "boxes" : "relative";
}

measure measure_for(const ingot_vision *vision) {
  if (!vision) return MEASURE_RELATIVE;
  if (ingot_vision_detects(vision)) return MEASURE_BOXES;
  bool classifies = vision_choice(vision, KEY_HEAD) == HEAD_CLASSES &&
                    vision_number(vision, KEY_CLASS_COUNT) != 1;
  return classifies ? MEASURE_TOP1 : MEASURE_RELATIVE;
}

static ingot_status decode_items(answer *a, arena *memory, const ingot_context *context,
                                 const ingot_vision *vision, ingot_vision_results *found) {
  ingot_vision lenient = *vision;
  bool detects = ingot_vision_detects(vision);
  float threshold = detects ? (float)vision_number(vision, KEY_THRESHOLD) : -INFINITY;
  lenient.options.value[KEY_THRESHOLD].number[0] = threshold * matching_leeway;
  a->item_count = (int)context->workspace.inputs[0].shape[0];
  item_answer *items = ARENA_NEW(memory, item_answer, a->item_count);
  NEED_MEMORY(a->items = items);
  for (int i = 0; i < a->item_count; i++) {
    ingot_status status =
        ingot_vision_decode(&lenient, context, (size_t)i, vision->width, vision->height, found);
    if (ingot_status_code(status) == INGOT_OUT_OF_MEMORY) return status;
    ingot_status_free(status);  // Outputs such as NaN have no results, and so match nothing.
    item_answer *item = &items[i];
    *item = (item_answer){ARENA_NEW(memory, ingot_vision_result, found->count),
                          ARENA_NEW(memory, bool, found->count), found->count};
    NEED_MEMORY(item->results && item->taken);
    for (size_t j = 0; j < item->count; j++) {
      item->results[j] = found->items[j].result;
      item->counted += item->results[j].score >= threshold;
    }
  }
  return INGOT_OK;
}

ingot_status answer_take(answer *a, arena *memory, const ingot_context *context, int output_count,
                         const ingot_vision *vision) {
  tensor *outputs = ARENA_NEW(memory, tensor, output_count);
  NEED_MEMORY(outputs);
  *a = (answer){outputs, .output_count = output_count};
  for (int i = 0; i < output_count; i++) {
    tensor t = context_result(context, i);
    if (!t.dtype || t.dtype == INGOT_STRING) continue;
    outputs[i] = t;
    if (tensor_count(&t))
      NEED_MEMORY(outputs[i].data = arena_copy(memory, t.data, tensor_bytes(&t)));
  }
  if (measure_for(vision) == MEASURE_RELATIVE) return INGOT_OK;
  ingot_vision_results *found;
  PASS(ingot_vision_results_create(&found));
  ingot_status status = decode_items(a, memory, context, vision, found);
  ingot_vision_results_free(found);
  return status;
}

ingot_status agreement_start(agreement *a, arena *memory, measure m, int output_count) {
  *a = (agreement){m, .outputs = ARENA_NEW(memory, difference, output_count), output_count};
  NEED_MEMORY(a->outputs);
  return INGOT_OK;
}

static int64_t count_unmatched(const item_answer *side, const item_answer *other) {
  int64_t unmatched = 0;
  for (size_t j = 0; j < other->count; j++) other->taken[j] = false;
  for (size_t i = 0; i < side->counted; i++) {
    bool *best = NULL;
    double best_overlap = matching_overlap;
    for (size_t j = 0; j < other->count; j++) {
      if (other->taken[j] || other->results[j].class_id != side->results[i].class_id) continue;
      double overlap = results_overlap(&side->results[i], &other->results[j]);
      if (overlap < best_overlap) continue;
      best_overlap = overlap;
      best = &other->taken[j];
    }
    if (best) *best = true;
    unmatched += !best;
  }
  return unmatched;
}

void agreement_add(agreement *a, const answer *reference, const answer *compared) {
  for (int i = 0; i < a->output_count && i < reference->output_count && i < compared->output_count;
       i++)
    if (reference->outputs[i].dtype && compared->outputs[i].dtype)
      difference_add_tensors(&a->outputs[i], &reference->outputs[i], &compared->outputs[i]);
  for (int i = 0; i < reference->item_count && i < compared->item_count; i++) {
    const item_answer *r = &reference->items[i], *c = &compared->items[i];
    if (a->measure == MEASURE_BOXES) {
      a->judged += (int64_t)(r->counted + c->counted);
      a->missed += count_unmatched(r, c) + count_unmatched(c, r);
    } else {
      a->judged++;
      a->missed += !r->count || !c->count || r->results[0].class_id != c->results[0].class_id;
    }
  }
}

static double worst_relative_error(const agreement *a) {
  double worst = 0;
  for (int i = 0; i < a->output_count; i++)
    worst = fmax(worst, difference_relative(&a->outputs[i]));
  return worst;
}

double agreement_error(const agreement *a) {
  if (a->measure == MEASURE_RELATIVE) return worst_relative_error(a);
  return a->judged ? (double)a->missed / (double)a->judged : 0;
}
