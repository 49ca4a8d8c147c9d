// StringNormalizer: drops stop words and changes case.
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "ops/ops.h"
#include "ops/text/dictionary.h"

static locale_t unicode;  // Kept for good; 0 if the system has none.

static void open_unicode(void) {
  unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  if (!unicode) unicode = newlocale(LC_CTYPE_MASK, "en_US.UTF-8", (locale_t)0);
}

// Moves both pointers past one letter beyond ASCII, or past one byte that is not UTF-8.
static ingot_status change_wide_letter(const char **from, char **to, bool upper) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_unicode);
  if (!unicode)
    return fail(
        INGOT_UNSUPPORTED,
        "changing case beyond ASCII needs the locale C.UTF-8; install the system's locales");
  locale_t own = uselocale(unicode);
  wchar_t letter = 0;
  size_t read = mbrtowc(&letter, *from, strnlen(*from, 4), &(mbstate_t){0}), written = SIZE_MAX;
  wint_t changed = upper ? towupper((wint_t)letter) : towlower((wint_t)letter);
  if (read <= 4) written = wcrtomb(*to, (wchar_t)changed, &(mbstate_t){0});
  uselocale(own);
  if (written == SIZE_MAX) {
    **to = **from;
    read = written = 1;
  }
  *from += read;
  *to += written;
  return INGOT_OK;
}

static ingot_status change_case(arena *memory, const char *text, bool upper, const char **changed) {
  char *to = arena_alloc(memory, 2 * strlen(text) + MB_LEN_MAX, 1);  // A letter may grow.
  NEED_MEMORY(*changed = to);
  for (char first = upper ? 'a' : 'A'; *text;) {
    if (*text & 0x80) {
      PASS(change_wide_letter(&text, &to, upper));
    } else {
      *to++ = (char)(*text >= first && *text < first + 26 ? *text ^ ('a' - 'A') : *text);
      text++;
    }
  }
  return INGOT_OK;
}

static bool changes_to(const node *n, const char *action) {
  return attr_string_is(n, "case_change_action", "NONE", action);
}

static bool ignores_case(const node *n) { return !attr_int(n, "is_case_sensitive", 0); }

// `prepared` is the dictionary of stop words, if there are any.
static ingot_status normalizer_import(node *n, int opset, patch *p) {
  REQUIRE(changes_to(n, "NONE") || changes_to(n, "LOWER") || changes_to(n, "UPPER"),
          "'case_change_action' cannot be '%s'", attr_string(n, "case_change_action", ""));
  const char *locale = attr_string(n, "locale", "");
  if (!strncmp(locale, "tr", 2) || !strncmp(locale, "az", 2))
    return fail(INGOT_UNSUPPORTED, "Ingot lacks the rules of case of the locale '%s'", locale);
  tensor words = ATTR_LIST(n, "stopwords");
  if (!tensor_count(&words)) return INGOT_OK;
  arena *memory = n->graph->arena;
  const char **compared = arena_copy(memory, words.data, tensor_bytes(&words));
  map *dictionary = ARENA_NEW(memory, map, 1);
  NEED_MEMORY(compared && dictionary);
  for (int64_t i = 0; ignores_case(n) && i < tensor_count(&words); i++)
    PASS(change_case(memory, compared[i], false, &compared[i]));
  words.data = (void *)compared;
  n->prepared = dictionary;
  return dictionary_create(memory, &words, dictionary);
}

static ingot_status normalizer_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type;
  REQUIRE(x->rank == 1 || (x->rank == 2 && !dim_differs(x->dims[0], dim_of(1))),
          "the input must have shape [C] or [1,C], but has %s", SHAPE(x));
  *out = *x;
  if (n->prepared) out->dims[x->rank - 1] = dim_from_data();
  return INGOT_OK;
}

static ingot_status is_stop_word(const node *n, const char *word, arena *heap, bool *found) {
  if (n->prepared && ignores_case(n)) PASS(change_case(heap, word, false, &word));
  tensor one = tensor_dense(INGOT_STRING, 0, NULL, (const void *)&word);
  *found = n->prepared && dictionary_find(n->prepared, &one, 0) >= 0;
  return INGOT_OK;
}

static ingot_status normalizer_evaluate(const node *n, const tensor *in, result_set *r) {
  int64_t total = tensor_count(in), count = 0;
  PASS(result_create(r, 0, 1, (int64_t[]){total + 1}));
  const char **kept = (const char **)r->out->data;
  for (int64_t i = 0; i < total; i++) {
    const char *word = tensor_get_string(in, i);
    bool is_dropped;
    PASS(is_stop_word(n, word, r->heap, &is_dropped));
    if (is_dropped) continue;
    if (!changes_to(n, "NONE")) PASS(change_case(r->heap, word, changes_to(n, "UPPER"), &word));
    kept[count++] = word;
  }
  if (!count && n->prepared) kept[count++] = "";
  int64_t shape[] = {1, count};
  *r->out = tensor_dense(INGOT_STRING, in->rank, shape + 2 - in->rank, (const void *)kept);
  return INGOT_OK;
}

const op op_string_normalizer = {
    "StringNormalizer",
    .since = 10,
    .notes =
        "Case changes letter by letter, by the system's C.UTF-8 locale. Turkish and Azeri "
        "locales are refused.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "case_change_action:s is_case_sensitive:i locale:s stopwords:S",
    .types = DTYPE_BIT(INGOT_STRING),
    .import = normalizer_import,
    .infer = normalizer_infer,
    .evaluate = normalizer_evaluate,
};
