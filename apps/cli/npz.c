#include "npz.h"

#ifndef INGOT_HAVE_ZLIB
outcome npz_parse(const char *path, file_bytes file, npz_visitor *visit, void *user) {
  return FAIL(
      "cannot read '%s', as this ingot was built without zlib; run 'make deps', then build it "
      "again",
      path);
}
#else

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { END_BYTES = 22, LOCATOR_BYTES = 20, ENTRY_BYTES = 46, LOCAL_BYTES = 30 };
enum { STORED = 0, DEFLATED = 8, BEST_DEFLATE_RATIO = 1032 };

typedef struct {
  uint64_t method, crc, size, packed_size, offset;
} member;

static outcome damaged(const char *path) {
  return FAIL(
      "'%s' is a damaged .npz file, or is cut short; copy it, or save it again with numpy.savez()",
      path);
}

static bool holds(file_bytes file, uint64_t at, uint64_t bytes) {
  return at <= file.size && bytes <= file.size - at;
}

// Little-endian; 0 beyond the end.
static uint64_t number_at(file_bytes file, uint64_t at, int bytes) {
  uint64_t number = 0;
  if (!holds(file, at, (uint64_t)bytes)) return 0;
  while (bytes--) number = number << 8 | file.data[at + (uint64_t)bytes];
  return number;
}

static bool has_record(file_bytes file, uint64_t at, const char *magic, uint64_t bytes) {
  return holds(file, at, bytes) && bytes_match(file, at, magic);
}

static bool find_directory(file_bytes file, uint64_t *at, uint64_t *count) {
  uint64_t end = file.size;
  while (end && !has_record(file, end, "PK\5\6", END_BYTES)) end--;
  if (!end) return false;
  *count = number_at(file, end + 10, 2);
  *at = number_at(file, end + 16, 4);
  if (!has_record(file, end - LOCATOR_BYTES, "PK\6\7", LOCATOR_BYTES)) return true;
  uint64_t wide_end = number_at(file, end - LOCATOR_BYTES + 8, 8);
  *count = number_at(file, wide_end + 32, 8);
  *at = number_at(file, wide_end + 48, 8);
  return has_record(file, wide_end, "PK\6\6", 56);
}

// Numbers that do not fit in 32 bits are in an extra field.
static void widen(file_bytes file, uint64_t at, uint64_t end, member *m) {
  while (at + 4 <= end && number_at(file, at, 2) != 1) at += 4 + number_at(file, at + 2, 2);
  uint64_t *numbers[] = {&m->size, &m->packed_size, &m->offset};
  for (size_t i = 0; i < COUNT_OF(numbers) && at + 12 <= end; i++) {
    if (*numbers[i] != UINT32_MAX) continue;
    *numbers[i] = number_at(file, at + 4, 8);
    at += 8;
  }
}

static bool inflate_all(uint8_t *from, const member *m, uint8_t *to) {
  z_stream z = {.next_in = from, .next_out = to};
  int state = inflateInit2(&z, -MAX_WBITS);
  while (state == Z_OK) {
    uint64_t in = m->packed_size - z.total_in, out = m->size + 1 - z.total_out;
    z.avail_in = in < UINT_MAX ? (unsigned)in : UINT_MAX;
    z.avail_out = out < UINT_MAX ? (unsigned)out : UINT_MAX;
    state = inflate(&z, Z_NO_FLUSH);
  }
  bool whole = state == Z_STREAM_END && z.total_out == m->size;
  inflateEnd(&z);
  return whole;
}

static outcome extract(const char *path, file_bytes file, const member *m, file_bytes *contents) {
  if (!has_record(file, m->offset, NPZ_MAGIC, LOCAL_BYTES)) return damaged(path);
  uint64_t at = m->offset + LOCAL_BYTES + number_at(file, m->offset + 26, 2) +
                number_at(file, m->offset + 28, 2);
  if (m->method != STORED && m->method != DEFLATED)
    return FAIL("'%s' is compressed in a way that NumPy does not use; save it with numpy.savez()",
                path);
  if (!holds(file, at, m->packed_size) ||
      (m->method == STORED ? m->size != m->packed_size
                           : m->size / BEST_DEFLATE_RATIO > m->packed_size))
    return damaged(path);
  uint8_t *data = malloc(m->size + 1);
  NEED_MEMORY(data);
  if (m->method == STORED) memcpy(data, file.data + at, m->size);
  if ((m->method == DEFLATED && !inflate_all(file.data + at, m, data)) ||
      crc32_z(0, data, m->size) != m->crc) {
    free(data);
    return damaged(path);
  }
  data[m->size] = 0;
  *contents = (file_bytes){data, m->size};
  return DONE;
}

static outcome visit_member(const char *path, file_bytes file, const member *m, char *name,
                            npz_visitor *visit, void *user) {
  if (!has_suffix(name, ".npy"))
    return FAIL(
        "'%s' is a zip archive with '%s' in it, not an .npz file; save the arrays with "
        "numpy.savez()",
        path, printable(name).text);
  name[strlen(name) - strlen(".npy")] = 0;
  file_bytes contents = {0};
  PASS(extract(path, file, m, &contents));
  phrase where = {0};
  phrase_append(&where, "%s:%s", short_path(path, 180).text, printable(name).text);
  array a;
  PASS(npy_parse(where.text, contents, &a));
  outcome result = visit(user, name, &a);
  array_free(&a);
  return result;
}

outcome npz_parse(const char *path, file_bytes file, npz_visitor *visit, void *user) {
  uint64_t at = 0, count = 0;
  if (bytes_match(file, 0, NPY_MAGIC))
    return FAIL("'%s' is an .npy file, not an .npz file; rename it", path);
  if (has_record(file, 0, "PK\5\6", END_BYTES))
    return FAIL("'%s' has no arrays; save some in it with numpy.savez()", path);
  if (!find_directory(file, &at, &count)) return damaged(path);
  // Members that shared their bytes would unpack to many times what the file can hold.
  for (uint64_t unclaimed = file.size; count; count--) {
    if (!has_record(file, at, "PK\1\2", ENTRY_BYTES)) return damaged(path);
    member m = {number_at(file, at + 10, 2), number_at(file, at + 16, 4),
                number_at(file, at + 24, 4), number_at(file, at + 20, 4),
                number_at(file, at + 42, 4)};
    uint64_t name_at = at + ENTRY_BYTES, extra_at = name_at + number_at(file, at + 28, 2);
    uint64_t comment_at = extra_at + number_at(file, at + 30, 2);
    if (comment_at > file.size) return damaged(path);
    widen(file, extra_at, comment_at, &m);
    if (__builtin_sub_overflow(unclaimed, m.packed_size, &unclaimed)) return damaged(path);
    char *name = strndup((const char *)file.data + name_at, extra_at - name_at);
    NEED_MEMORY(name);
    outcome result = visit_member(path, file, &m, name, visit, user);
    free(name);
    PASS(result);
    at = comment_at + number_at(file, at + 32, 2);
  }
  return DONE;
}
#endif
