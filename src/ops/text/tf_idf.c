// TfIdfVectorizer: counts the n-grams of a pool, which is held as a tree of their prefixes.
#include <string.h>

#include "ops/ops.h"
#include "ops/text/dictionary.h"

// The empty prefix is NULL.
typedef struct {
  const struct prefix *before;
  int64_t token;
} prefix_key;

typedef struct prefix {
  prefix_key key;
  int64_t column;  // -1 unless it is a whole n-gram.
  float weight;
} prefix;

typedef struct {
  map tokens, prefixes;
  dtype_set types;
  int64_t columns, shortest, longest, skips;
  bool counts_repeats;
} vocabulary;

static ingot_status add_gram(vocabulary *v, const tensor *pool, int64_t first, int64_t length,
                             int64_t column, float weight) {
  REQUIRE(column >= 0 && column < MAX_ELEMENTS, "'ngram_indexes' holds %" PRId64, column);
  v->columns = max_i64(v->columns, column + 1);
  prefix *at = NULL;
  for (int64_t i = first; i < first + length; i++) {
    prefix_key key = {at, dictionary_find(&v->tokens, pool, i)};
    if (!(at = map_get(&v->prefixes, &key, sizeof key))) {
      NEED_MEMORY(at = ARENA_NEW(v->prefixes.arena, prefix, 1));
      *at = (prefix){key, -1};
      PASS(map_put(&v->prefixes, &at->key, sizeof key, at));
    }
    if (i == first + length - 1) *at = (prefix){key, column, weight};
  }
  return INGOT_OK;
}

static ingot_status add_grams(const node *n, vocabulary *v, const tensor *pool) {
  const int64_t *starts, *columns;
  int lengths = attr_ints(n, "ngram_counts", &starts);
  int64_t grams = attr_ints(n, "ngram_indexes", &columns), done = 0, size = tensor_count(pool);
  const float *weights = NULL;
  int weighted = attr_string_is(n, "mode", "", "TF") ? 0 : attr_floats(n, "weights", &weights);
  REQUIRE(!weighted || weighted == grams, "it has %d weights for %" PRId64 " n-grams", weighted,
          grams);
  for (int length = 1; length <= lengths; length++) {
    int64_t start = starts[length - 1], end = length < lengths ? starts[length] : size;
    REQUIRE(start >= 0 && start <= end && end <= size && (end - start) % length == 0,
            "'ngram_counts' does not cut the pool into whole %d-grams", length);
    for (; start < end; start += length, done++) {
      REQUIRE(done < grams, "the pool has more n-grams than 'ngram_indexes' has places");
      PASS(add_gram(v, pool, start, length, columns[done], weighted ? weights[done] : 1));
    }
  }
  REQUIRE(done && done == grams, "the pool has %" PRId64 " n-grams, and 'ngram_indexes' %" PRId64,
          done, grams);
  return INGOT_OK;
}

static ingot_status tf_idf_import(node *n, int opset, patch *p) {
  arena *memory = n->graph->arena;
  vocabulary *v = ARENA_NEW(memory, vocabulary, 1);
  NEED_MEMORY(n->prepared = v);
  tensor pool = ATTR_LIST(n, "pool_strings", "pool_int64s");
  const char *mode = attr_string(n, "mode", "");
  *v = (vocabulary){.prefixes = {.arena = memory},
                    .types = dictionary_types(&pool),
                    .shortest = attr_int(n, "min_gram_length", 0),
                    .longest = attr_int(n, "max_gram_length", 0),
                    .skips = attr_int(n, "max_skip_count", 0),
                    .counts_repeats = strcmp(mode, "IDF") != 0};
  REQUIRE(!strcmp(mode, "TF") || !strcmp(mode, "IDF") || !strcmp(mode, "TFIDF"),
          "'mode' cannot be '%s'", mode);
  REQUIRE(v->shortest >= 1 && v->longest >= v->shortest && v->skips >= 0,
          "it needs 1 <= min_gram_length <= max_gram_length, and max_skip_count >= 0");
  PASS(dictionary_create(memory, &pool, &v->tokens));
  return add_grams(n, v, &pool);
}

static ingot_dtype tf_idf_dtype(const node *n, const fact *in, int output) { return INGOT_FLOAT32; }

static ingot_status tf_idf_infer(const node *n, const fact *in, tensor_type *out) {
  const vocabulary *v = n->prepared;
  PASS(check_dtype(in, v->types, "X"));
  REQUIRE(in->type.rank == 1 || in->type.rank == 2,
          "the input must have one or two axes, but has shape %s", SHAPE(&in->type));
  PASS(infer_same_shape(n, in, out));
  out->dims[out->rank - 1] = dim_of(v->columns);
  return INGOT_OK;
}

// Counts the n-grams that begin at tokens[0] and take every `gap`th of `count` tokens.
static void count_from(const vocabulary *v, const int64_t *tokens, int64_t count, int64_t gap,
                       float *y) {
  const prefix *at = NULL;
  for (int64_t i = 0, length = 1; i < count && length <= v->longest; i += gap, length++) {
    if (!(at = map_get(&v->prefixes, &(prefix_key){at, tokens[i]}, sizeof(prefix_key)))) return;
    if (at->column >= 0 && length >= v->shortest && (length > 1 || gap == 1))
      y[at->column] = at->weight + (v->counts_repeats ? y[at->column] : 0);
  }
}

static size_t tf_idf_scratch(const node *n, const tensor *in, const tensor *out) {
  return (size_t)in->shape[in->rank - 1] * sizeof(int64_t);
}

static ingot_status tf_idf_reference(const node *n, const tensor *in, tensor *out, void *scratch) {
  const vocabulary *v = n->prepared;
  int64_t *tokens = scratch, length = in->shape[in->rank - 1];
  memset(out->data, 0, tensor_bytes(out));
  for (int64_t row = 0; row < tensor_span(in, 0, in->rank - 1); row++) {
    float *y = (float *)out->data + row * v->columns;
    for (int64_t i = 0; i < length; i++)
      tokens[i] = dictionary_find(&v->tokens, in, row * length + i);
    for (int64_t skip = 0; skip <= v->skips && skip < length; skip++)
      for (int64_t i = 0; i < length; i++) count_from(v, tokens + i, length - i, skip + 1, y);
  }
  return INGOT_OK;
}

static bool tf_idf_mixes_axis(const node *n, int axis) { return names_axis(n, -1, axis); }

const op op_tf_idf_vectorizer = {
    "TfIdfVectorizer",
    .since = 9,
    .notes = "`weights` are in the pool's order.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        "max_gram_length:i max_skip_count:i min_gram_length:i mode:s ngram_counts:I "
        "ngram_indexes:I pool_int64s:I pool_strings:S weights:F",
    .types = INDEX_TYPES | DTYPE_BIT(INGOT_STRING),
    .import = tf_idf_import,
    .result_dtype = tf_idf_dtype,
    .traits = OP_HEAVY,
    .infer = tf_idf_infer,
    .scratch_bytes = tf_idf_scratch,
    .reference_in_scratch = tf_idf_reference,
    .mixes_axis = tf_idf_mixes_axis,
};
