// NonMaxSuppression. Overlaps are computed in float32, since that decides which boxes stay.
#include "ops/arguments.h"
#include "ops/elements.h"

enum { BOXES, SCORES, MAX_PICKS, IOU_THRESHOLD, SCORE_THRESHOLD, BLOCK = 16 };

typedef struct {
  float low[2], high[2], area;
} box;

// Kept boxes, laid out so that the compiler tests a block with vectors. Zeroes overlap nothing.
typedef struct {
  float low[2][BLOCK], high[2][BLOCK], area[BLOCK];
} box_block;

typedef struct {
  bool centred, has_floor;
  float iou_threshold, score_floor;
  int64_t box_count, limit;
  uint64_t *heap;
  box_block *kept;
} suppressor;

static box box_of(const float *v, bool centred) {
  box b;
  for (int i = 0; i < 2; i++) {
    b.low[i] = centred ? v[i] - v[i + 2] / 2 : v[i] < v[i + 2] ? v[i] : v[i + 2];
    b.high[i] = centred ? v[i] + v[i + 2] / 2 : v[i] < v[i + 2] ? v[i + 2] : v[i];
  }
  b.area = (b.high[0] - b.low[0]) * (b.high[1] - b.low[1]);
  return b;
}

static inline float shared_extent(const box *b, const box_block *kept, int axis, int i) {
  float low = kept->low[axis][i], high = kept->high[axis][i];
  return (b->high[axis] < high ? b->high[axis] : high) - (b->low[axis] > low ? b->low[axis] : low);
}

static bool overlaps_block(box b, const box_block *kept, float threshold) {
  int hits = 0;
  for (int i = 0; i < BLOCK; i++) {
    float height = shared_extent(&b, kept, 0, i), width = shared_extent(&b, kept, 1, i);
    float shared = height * width;
    hits += (height > 0) & (width > 0) & (shared / (b.area + kept->area[i] - shared) > threshold);
  }
  return hits;
}

// Larger for a higher score, then for a lower index. NaN comes last.
static uint64_t rank_key(float score, int64_t index) {
  uint32_t bits;
  score += 0.0F;  // Makes -0 equal to 0.
  memcpy(&bits, &score, sizeof bits);
  bits = isnan(score) ? 0 : bits >> 31 ? ~bits : bits | 0x80000000U;
  return (uint64_t)bits << 32 | (uint32_t)~index;
}

static void sift_down(uint64_t *heap, int64_t count, int64_t at) {
  uint64_t key = heap[at];
  for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
    child += child + 1 < count && heap[child + 1] > heap[child];
    if (heap[child] <= key) break;
    heap[at] = heap[child];
  }
  heap[at] = key;
}

// Picks the boxes of one class, and gives their number. A heap sorts only as far as is needed.
static int64_t pick_boxes(const suppressor *s, const float *boxes, const float *scores,
                          uint32_t *picks) {
  int64_t left = 0, count = 0;
  for (int64_t i = 0; i < s->box_count; i++)
    if (!s->has_floor || scores[i] > s->score_floor) s->heap[left++] = rank_key(scores[i], i);
  for (int64_t i = left / 2; i--;) sift_down(s->heap, left, i);
  while (left && count < s->limit) {
    uint32_t index = ~(uint32_t)s->heap[0];
    s->heap[0] = s->heap[--left];
    sift_down(s->heap, left, 0);
    box b = box_of(boxes + 4 * (int64_t)index, s->centred);
    bool overlaps = false;
    for (int64_t i = 0; i * BLOCK < count && !overlaps; i++)
      overlaps = overlaps_block(b, &s->kept[i], s->iou_threshold);
    if (overlaps) continue;
    box_block *kept = &s->kept[count / BLOCK];
    int64_t slot = count % BLOCK;
    if (!slot) *kept = (box_block){0};
    for (int axis = 0; axis < 2; axis++) {
      kept->low[axis][slot] = b.low[axis];
      kept->high[axis][slot] = b.high[axis];
    }
    kept->area[slot] = b.area;
    picks[count++] = index;
  }
  return count;
}

static ingot_status suppressor_of(const node *n, const tensor *in, suppressor *s) {
  *s = (suppressor){attr_int(n, "center_point_box", 0), node_input(n, SCORE_THRESHOLD) != NULL,
                    .box_count = in[BOXES].shape[1]};
  if (s->has_floor) s->score_floor = (float)tensor_get(&in[SCORE_THRESHOLD], 0);
  if (node_input(n, IOU_THRESHOLD)) s->iou_threshold = (float)tensor_get(&in[IOU_THRESHOLD], 0);
  if (node_input(n, MAX_PICKS))
    s->limit = clamp_i64(tensor_get_int(&in[MAX_PICKS], 0), 0, s->box_count);
  if (!(s->iou_threshold >= 0 && s->iou_threshold <= 1))
    return fail(INGOT_INVALID_ARGUMENT, "'iou_threshold' is %g, which is outside 0 to 1",
                s->iou_threshold);
  if (s->box_count > UINT32_MAX) return fail(INGOT_UNSUPPORTED, "it has over 2^32 boxes");
  return INGOT_OK;
}

static ingot_status nms_evaluate(const node *n, const tensor *in, result_set *r) {
  suppressor s;
  PASS(suppressor_of(n, in, &s));
  if (!s.limit || !tensor_count(&in[SCORES])) return result_create(r, 0, 2, (int64_t[]){0, 3});
  int64_t classes = in[SCORES].shape[1], lists = tensor_span(&in[SCORES], 0, 2);
  int64_t blocks = ceil_div(s.limit, BLOCK), total = 0;
  void *memory;
  PASS(results_scratch(r,
                       (size_t)(s.box_count + lists) * sizeof(int64_t) +
                           (size_t)blocks * sizeof(box_block) +
                           (size_t)(lists * s.limit) * sizeof(uint32_t),
                       1, &memory));
  s.heap = memory;
  int64_t *ends = (int64_t *)(s.heap + s.box_count);
  s.kept = (box_block *)(ends + lists);
  uint32_t *picks = (uint32_t *)(s.kept + blocks);
  const float *boxes = in[BOXES].data, *scores = in[SCORES].data;
  for (int64_t list = 0; list < lists; list++)
    ends[list] = total += pick_boxes(&s, boxes + list / classes * s.box_count * 4,
                                     scores + list * s.box_count, picks + total);
  PASS(result_create(r, 0, 2, (int64_t[]){total, 3}));
  int64_t(*rows)[3] = r->out->data;
  for (int64_t list = 0, i = 0; list < lists; list++)
    for (; i < ends[list]; i++)
      memcpy(rows[i], (int64_t[]){list / classes, list % classes, picks[i]}, sizeof *rows);
  return INGOT_OK;
}

static ingot_status nms_infer(const node *n, const fact *in, tensor_type *out) {
  static const char *const names[] = {"boxes", "scores", "max_output_boxes_per_class",
                                      "iou_threshold", "score_threshold"};
  *out = (tensor_type){INGOT_INT64, 2, {dim_from_data(), dim_of(3)}};
  int64_t centred = attr_int(n, "center_point_box", 0);
  REQUIRE(centred == 0 || centred == 1, "'center_point_box' cannot be %" PRId64, centred);
  for (int i = MAX_PICKS; i <= SCORE_THRESHOLD; i++) {
    const fact *f = OPTIONAL_INPUT(n, in, i);
    PASS(check_dtype(f, i == MAX_PICKS ? INDEX_TYPES : FLOAT_TYPES, names[i]));
    PASS(check_scalar(f, names[i]));
  }
  for (int i = BOXES; i <= SCORES; i++) PASS(check_rank(&in[i], 3, names[i]));
  if (in[SCORES].type.rank == UNKNOWN_RANK) return INGOT_OK;
  const dim *scores = in[SCORES].type.dims;
  return check_shape(&in[BOXES], DIMS(scores[0], scores[2], dim_of(4)), names[BOXES]);
}

static ingot_dtype nms_dtype(const node *n, const fact *in, int output) { return INGOT_INT64; }

const op op_non_max_suppression = {
    "NonMaxSuppression",
    .since = 10,
    .notes = "Of equal scores, the lower index comes first.",
    .min_inputs = 2,
    .max_inputs = 5,
    .attributes = "center_point_box:i",
    .types = DTYPE_BIT(INGOT_FLOAT32),
    .same_type_inputs = INPUT_BIT(BOXES) | INPUT_BIT(SCORES),
    .traits = OP_HEAVY | OP_TAKES_ANY_RANK,
    .result_dtype = nms_dtype,
    .infer = nms_infer,
    .evaluate = nms_evaluate,
    .mixes_axis = mixes_every_axis,
};
