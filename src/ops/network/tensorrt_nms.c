// TensorRT's NMS plug-ins: EfficientNMS_TRT, BatchedNMS_TRT and BatchedNMSDynamic_TRT. Overlaps are
// computed in float32, since that decides which boxes stay.
#include <stdlib.h>

#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"

enum { BOXES, SCORES, ANCHORS };
enum { OUT_COUNT, OUT_BOXES, OUT_SCORES, OUT_CLASSES, OUTPUTS };
// EfficientNMS looks at no more than this many of a picture's scores, on all but the oldest cards.
enum { EFFICIENT_CANDIDATES = 5000, MOST_BOXES = 1 << 20 };

typedef struct {
  bool is_efficient, is_centred, takes_sigmoid, ignores_classes, clips;
  float least_score, iou_threshold;
  // BatchedNMS counts both ends of a side in pixels, but in an intersection only as Caffe does.
  float side_extra, shared_side_extra;
  int64_t background, candidates, most;
} settings;

typedef struct {
  float score;
  int32_t class_id;
  int64_t box, order;  // Of equal scores, the lower `order` comes first.
} candidate;

// The best `limit` of those offered, in room for twice as many.
typedef struct {
  candidate *items;
  int64_t count, limit;
  float floor;
} shortlist;

typedef struct {
  float at[4];
} corners;

// One picture's inputs.
typedef struct {
  const float *boxes, *scores, *anchors;
  int64_t box_count, classes, boxes_per_place;
} picture;

// ---- Attributes --------------------------------------------------------------------------------

// Scripts that append these nodes write 0 for 0.0, and add attributes that TensorRT never reads.
static double number(const node *n, const char *name, double otherwise) {
  const attribute *a = attr_find(n, name);
  if (!a) return otherwise;
  if (a->kind == ATTR_INT) return (double)a->integer;
  if (a->kind == ATTR_INTS && a->count == 1) return (double)a->ints[0];
  if (a->kind == ATTR_FLOATS && a->count == 1) return a->floats[0];
  return a->kind == ATTR_FLOAT ? a->real : NAN;
}

static ingot_status read_whole(const node *n, const char *name, double otherwise, int64_t low,
                               int64_t high, int64_t *whole) {
  REQUIRE(!isnan(otherwise) || attr_find(n, name), "attribute '%s' is missing", name);
  double x = number(n, name, otherwise);
  REQUIRE(x >= (double)low && x <= (double)high && x == floor(x),
          "attribute '%s' must be a whole number from %" PRId64 " to %" PRId64, name, low, high);
  *whole = (int64_t)x;
  return INGOT_OK;
}

static ingot_status read_switch(const node *n, const char *name, bool otherwise, bool *is_on) {
  int64_t whole = 0;
  PASS(read_whole(n, name, otherwise, 0, 1, &whole));
  *is_on = whole;
  return INGOT_OK;
}

static ingot_status read_real(const node *n, const char *name, double otherwise, float *real) {
  *real = (float)number(n, name, otherwise);
  REQUIRE(!isnan(*real), "it needs a number as attribute '%s'", name);
  return INGOT_OK;
}

static ingot_status read_efficient(const node *n, settings *s) {
  *s = (settings){.is_efficient = true, .candidates = EFFICIENT_CANDIDATES};
  PASS(read_real(n, "score_threshold", 0.5, &s->least_score));
  PASS(read_real(n, "iou_threshold", 0.5, &s->iou_threshold));
  PASS(read_whole(n, "max_output_boxes", 100, 1, MOST_BOXES, &s->most));
  PASS(read_whole(n, "background_class", -1, INT32_MIN, INT32_MAX, &s->background));
  PASS(read_switch(n, "box_coding", false, &s->is_centred));
  PASS(read_switch(n, "score_activation", false, &s->takes_sigmoid));
  PASS(read_switch(n, "class_agnostic", false, &s->ignores_classes));
  float p = s->least_score;
  if (s->takes_sigmoid) s->least_score = p <= 0 ? -INFINITY : p >= 1 ? INFINITY : logf(p / (1 - p));
  return INGOT_OK;
}

static ingot_status read_batched(const node *n, settings *s) {
  *s = (settings){0};
  bool is_normalised = true, follows_caffe = true;
  PASS(read_real(n, "scoreThreshold", NAN, &s->least_score));
  PASS(read_real(n, "iouThreshold", NAN, &s->iou_threshold));
  PASS(read_whole(n, "topK", NAN, 1, MOST_BOXES, &s->candidates));
  PASS(read_whole(n, "keepTopK", NAN, 1, MOST_BOXES, &s->most));
  PASS(read_whole(n, "backgroundLabelId", -1, INT32_MIN, INT32_MAX, &s->background));
  PASS(read_switch(n, "clipBoxes", true, &s->clips));
  PASS(read_switch(n, "isNormalized", true, &is_normalised));
  PASS(read_switch(n, "caffeSemantics", true, &follows_caffe));
  s->least_score = nextafterf(s->least_score, INFINITY);  // A score must be above it.
  s->side_extra = is_normalised ? 0 : 1;
  s->shared_side_extra = follows_caffe ? s->side_extra : 0;
  return INGOT_OK;
}

static ingot_status read_settings(const node *n, settings *s) {
  return n->op == &op_efficient_nms ? read_efficient(n, s) : read_batched(n, s);
}

// ---- Choosing boxes ----------------------------------------------------------------------------

static int best_first(const void *left, const void *right) {
  const candidate *a = left, *b = right;
  if (a->score != b->score) return a->score > b->score ? -1 : 1;
  return (a->order > b->order) - (a->order < b->order);
}

static void shortlist_trim(shortlist *list) {
  qsort(list->items, (size_t)list->count, sizeof(candidate), best_first);
  if (list->count <= list->limit) return;
  list->count = list->limit;
  list->floor = list->items[list->limit - 1].score;
}

static void shortlist_offer(shortlist *list, candidate c) {
  if (c.score < list->floor) return;
  list->items[list->count++] = c;
  if (list->count == 2 * list->limit) shortlist_trim(list);
}

static corners in_order(corners box) {
  const float *v = box.at;
  return (corners){{fminf(v[0], v[2]), fminf(v[1], v[3]), fmaxf(v[0], v[2]), fmaxf(v[1], v[3])}};
}

static corners corners_of(const settings *s, const picture *p, const candidate *c) {
  corners box, anchor = {0};
  int64_t index = c->box * p->boxes_per_place + (p->boxes_per_place > 1 ? c->class_id : 0);
  memcpy(box.at, p->boxes + 4 * index, sizeof box);
  if (p->anchors) memcpy(anchor.at, p->anchors + 4 * c->box, sizeof anchor);
  if (s->is_centred) {
    for (int i = 0; i < 2; i++) {
      float centre = box.at[i], size = box.at[2 + i];
      if (p->anchors) {
        centre = centre * anchor.at[2 + i] + anchor.at[i];
        size = anchor.at[2 + i] * expf(size);
      }
      box.at[i] = centre - size / 2;
      box.at[2 + i] = centre + size / 2;
    }
  } else if (p->anchors) {
    box = in_order(box);
    anchor = in_order(anchor);
    for (int i = 0; i < 4; i++) box.at[i] += anchor.at[i];
  }
  return box;
}

static float area(const corners *box, float extra) {
  return (box->at[2] - box->at[0] + extra) * (box->at[3] - box->at[1] + extra);
}

static bool covers(const settings *s, const corners *a, const corners *b) {
  corners both;
  for (int i = 0; i < 4; i++) both.at[i] = (a->at[i] > b->at[i]) == (i < 2) ? a->at[i] : b->at[i];
  // With Caffe's extra pixel, boxes that are apart share one, as they do in TensorRT.
  if (both.at[2] < both.at[0] || both.at[3] < both.at[1]) both = (corners){0};
  float shared = area(&both, s->shared_side_extra);
  float overlap =
      shared > 0 ? shared / (area(a, s->side_extra) + area(b, s->side_extra) - shared) : 0;
  return s->is_efficient ? overlap >= s->iou_threshold : overlap > s->iou_threshold;
}

// Offers `winners` those of the list that no better one covers.
static void suppress(const settings *s, const picture *p, shortlist *list, corners *kept,
                     shortlist *winners) {
  shortlist_trim(list);
  int64_t count = 0;
  for (int64_t i = 0; i < list->count && count < s->most; i++) {
    candidate c = list->items[i];
    corners box = in_order(corners_of(s, p, &c));
    bool is_covered = false;
    for (int64_t k = 0; k < count && !is_covered; k++)
      is_covered = (s->ignores_classes || list->items[k].class_id == c.class_id) &&
                   covers(s, &kept[k], &box);
    if (is_covered) continue;
    kept[count] = box;
    list->items[count++] = c;
    shortlist_offer(winners, c);
  }
}

// EfficientNMS has one list of candidates, and BatchedNMS one for each class.
typedef struct {
  int64_t lists, limit;
} list_sizes;

static list_sizes size_lists(const settings *s, const tensor *in) {
  int64_t boxes = in[SCORES].shape[1], classes = in[SCORES].shape[2];
  int64_t offered = s->is_efficient ? mul_saturating(boxes, classes) : boxes;
  return (list_sizes){s->is_efficient ? 1 : classes, clamp_i64(offered, 1, s->candidates)};
}

static size_t nms_scratch_bytes(const node *n, const tensor *in, const tensor *out) {
  settings s;
  ingot_status_free(read_settings(n, &s));  // Inference has passed.
  list_sizes z = size_lists(&s, in);
  return (size_t)z.lists * (sizeof(shortlist) + 2 * (size_t)z.limit * sizeof(candidate)) +
         (size_t)s.most * (2 * sizeof(candidate) + sizeof(corners));
}

static shortlist pick(const settings *s, const picture *p, list_sizes z, void *scratch) {
  shortlist *lists = scratch;
  candidate *items = (candidate *)(lists + z.lists);
  for (int64_t i = 0; i < z.lists; i++, items += 2 * z.limit)
    lists[i] = (shortlist){items, 0, z.limit, -INFINITY};
  shortlist winners = {items, 0, s->most, -INFINITY};
  const float least = s->least_score;
  for (int64_t box = 0; box < p->box_count; box++) {
    const float *scores = p->scores + box * p->classes;
    int passed = 0;  // Few rows have any, and this loop takes vectors.
    for (int64_t c = 0; c < p->classes; c++) passed += scores[c] >= least;
    for (int64_t c = 0; passed && c < p->classes; c++) {
      if (!(scores[c] >= least) || c == s->background) continue;
      int64_t order = s->is_efficient ? box * p->classes + c : c * p->box_count + box;
      shortlist_offer(&lists[s->is_efficient ? 0 : c],
                      (candidate){scores[c], (int32_t)c, box, order});
    }
  }
  for (int64_t i = 0; i < z.lists; i++)
    suppress(s, p, &lists[i], (corners *)(items + 2 * s->most), &winners);
  shortlist_trim(&winners);
  return winners;
}

static void set_output(const node *n, tensor *out, int index, int64_t at, double x) {
  if (has_output(n, out, index)) tensor_set(&out[index], at, x);
}

static void write_picture(const node *n, const settings *s, const picture *p,
                          const shortlist *winners, int64_t item, tensor *out) {
  set_output(n, out, OUT_COUNT, item, (double)winners->count);
  for (int64_t i = 0, at = item * s->most; i < s->most; i++, at++) {
    const candidate *c = i < winners->count ? &winners->items[i] : NULL;
    corners box = c ? corners_of(s, p, c) : (corners){0};
    for (int k = 0; k < 4; k++)
      set_output(n, out, OUT_BOXES, 4 * at + k,
                 s->clips ? fmaxf(fminf(box.at[k], 1), 0) : box.at[k]);
    set_output(n, out, OUT_SCORES, at,
               !c                 ? 0
               : s->takes_sigmoid ? 1 / (1 + exp(-(double)c->score))
                                  : c->score);
    set_output(n, out, OUT_CLASSES, at, c ? c->class_id : s->is_efficient ? 0 : -1);
  }
}

static const float *item_of(const tensor *t, int64_t item) {
  if (!tensor_count(t)) return t->data;
  return (const float *)t->data + (t->shape[0] > 1 ? item : 0) * tensor_span(t, 1, t->rank);
}

static ingot_status nms_reference(const node *n, const tensor *in, tensor *out, void *scratch) {
  settings s;
  PASS(read_settings(n, &s));
  for (int64_t item = 0; item < in[SCORES].shape[0]; item++) {
    picture p = {item_of(&in[BOXES], item),
                 item_of(&in[SCORES], item),
                 node_input(n, ANCHORS) ? item_of(&in[ANCHORS], item) : NULL,
                 tensor_count(&in[SCORES]) ? in[SCORES].shape[1] : 0,
                 in[SCORES].shape[2],
                 in[BOXES].rank == 4 ? in[BOXES].shape[2] : 1};
    shortlist winners = pick(&s, &p, size_lists(&s, in), scratch);
    write_picture(n, &s, &p, &winners, item, out);
  }
  return INGOT_OK;
}

// ---- Shapes and types --------------------------------------------------------------------------

// What an axis must be that has either one entry for all, or one for each.
static dim one_or_all(dim length, dim all) { return dim_differs(length, dim_of(1)) ? all : length; }

static ingot_status check_inputs(const node *n, const fact *in) {
  const tensor_type *boxes = &in[BOXES].type, *scores = &in[SCORES].type;
  REQUIRE(scores->rank == 3 || (scores->rank == 4 && !dim_differs(scores->dims[3], dim_of(1))),
          "'scores' has shape %s, but needs a batch, boxes and classes", SHAPE(scores));
  dim batch = scores->dims[0], count = scores->dims[1], classes = scores->dims[2];
  REQUIRE(!dim_is_known(classes) || dim_value(classes) <= MOST_BOXES, "it has over %d classes",
          MOST_BOXES);
  PASS(check_shape(&in[BOXES],
                   boxes->rank == 4
                       ? DIMS(batch, count, one_or_all(boxes->dims[2], classes), dim_of(4))
                       : DIMS(batch, count, dim_of(4)),
                   "boxes"));
  if (n->op != &op_efficient_nms && attr_find(n, "numClasses")) {
    int64_t stated = 0;
    PASS(read_whole(n, "numClasses", NAN, 0, MOST_BOXES, &stated));
    REQUIRE(!dim_differs(classes, dim_of(stated)),
            "'numClasses' is %" PRId64 ", but 'scores' has shape %s", stated, SHAPE(scores));
  }
  if (!node_input(n, ANCHORS)) return INGOT_OK;
  PASS(check_rank(&in[ANCHORS], 3, "anchors"));
  return check_shape(
      &in[ANCHORS], DIMS(one_or_all(in[ANCHORS].type.dims[0], batch), count, dim_of(4)), "anchors");
}

static ingot_status nms_infer(const node *n, const fact *in, tensor_type *out) {
  settings s;
  PASS(read_settings(n, &s));
  PASS(check_inputs(n, in));
  for (int i = 0; i < n->out_count; i++) {
    int rank = i == OUT_BOXES ? 3 : i == OUT_COUNT && n->op == &op_batched_nms ? 1 : 2;
    out[i] =
        (tensor_type){out[i].dtype,
                      rank,
                      {in[SCORES].type.dims[0], dim_of(i == OUT_COUNT ? 1 : s.most), dim_of(4)}};
  }
  return INGOT_OK;
}

static ingot_dtype nms_dtype(const node *n, const fact *in, int output) {
  bool is_integer = output == OUT_COUNT || (output == OUT_CLASSES && n->op == &op_efficient_nms);
  return is_integer ? INGOT_INT32 : INGOT_FLOAT32;
}

static ingot_status nms_import(node *n, int opset, patch *p) {
  PASS(check_before_replacing(n));
  PASS(check_output_count(n));
  value *in[ANCHORS + 1], *out[OUTPUTS];
  bool is_narrow = false;
  for (int i = 0; i < n->in_count; i++) {
    in[i] = emit_widened(p, n->in[i]);
    is_narrow |= in[i] != n->in[i];
  }
  if (!is_narrow) return INGOT_OK;
  patch_node_outputs(p, n->op, (value_list){in, n->in_count},
                     (attribute_list){n->attributes, n->attribute_count}, out, OUTPUTS);
  for (int i = 0; i < OUTPUTS && !p->status; i++)
    replace_output(p, i, out[i], dtype_of(out[i]) == INGOT_INT32 ? out[i] : n->in[BOXES]);
  return INGOT_OK;
}

#define NMS_PLUGIN                                                                                 \
  .domain = TENSORRT_DOMAIN, .since = 1, .min_inputs = 2, .max_outputs = OUTPUTS,                  \
  .attributes = ANY_ATTRIBUTES, .types = DTYPE_BIT(INGOT_FLOAT32), .same_type_inputs = ALL_INPUTS, \
  .import = nms_import, .result_dtype = nms_dtype, .infer = nms_infer,                             \
  .scratch_bytes = nms_scratch_bytes, .reference_in_scratch = nms_reference, .traits = OP_HEAVY,   \
  .mixes_axis = mixes_all_but_batch

#define BATCHED_NOTES                                                                        \
  "The count is [B, 1] from the dynamic one, otherwise [B]. Unused rows have class -1. The " \
  "boxes' shape stands for `shareLocation`, and `scoreBits` is ignored."

const op op_efficient_nms = {
    "EfficientNMS_TRT", NMS_PLUGIN, .max_inputs = 3,
    .notes =
        "As in TensorRT, only a picture's best 5,000 scores are looked at, and unused rows are "
        "zeros. Of equal scores, the lower index comes first."};
const op op_batched_nms = {"BatchedNMS_TRT", NMS_PLUGIN, .max_inputs = 2, .notes = BATCHED_NOTES};
const op op_batched_nms_dynamic = {"BatchedNMSDynamic_TRT", NMS_PLUGIN, .max_inputs = 2,
                                   .notes = BATCHED_NOTES};
