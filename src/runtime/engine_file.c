#include "runtime/engine_file.h"

#include <string.h>

#include "base/checksum.h"
#include "base/new_file.h"

enum { FORMAT_VERSION = 1, MAX_SECTIONS = 64 };
static const char magic[8] = "\x89INGOT\r\n";

typedef struct {
  char magic[8];
  uint32_t version, oldest_reader;
  uint64_t file_size, section_count;
} file_header;

typedef struct {
  char tag[8];
  uint64_t offset, size, checksum;
} section;

_Static_assert(sizeof(file_header) == 32 && sizeof(section) == 32, "the format has no padding");

bool is_engine_file(const uint8_t *bytes, size_t size) {
  // Without its line ending, so that a transfer in text mode is reported as damage.
  return size >= 6 && !memcmp(bytes, magic, 6);
}

static ingot_status damaged(const char *part) {
  return fail(INGOT_INVALID_MODEL,
              "the engine's %s is damaged; copy the file again, in binary mode, or build it again "
              "from the ONNX model",
              part);
}

static ingot_status cut_short(uint64_t size) {
  return fail(INGOT_INVALID_MODEL,
              "the engine is cut short at %" PRIu64 " bytes; copy it again, or build it again",
              size);
}

static ingot_status read_header(const uint8_t *bytes, uint64_t size, file_header *header) {
  if (size < sizeof *header) return cut_short(size);
  memcpy(header, bytes, sizeof *header);
  if (memcmp(header->magic, magic, sizeof magic) != 0 || header->section_count > MAX_SECTIONS)
    return damaged("header");
  size_t table_end = sizeof *header + header->section_count * sizeof(section);
  uint64_t stored;
  if (size < table_end + sizeof stored) return cut_short(size);
  memcpy(&stored, bytes + table_end, sizeof stored);
  if (stored != checksum(bytes, table_end)) return damaged("header");
  if (header->oldest_reader > FORMAT_VERSION)
    return fail(INGOT_UNSUPPORTED,
                "the engine has format %u, and this Ingot reads up to %d; update Ingot, or build "
                "the engine again from the ONNX model",
                header->version, FORMAT_VERSION);
  if (size < header->file_size) return cut_short(size);
  return size > header->file_size ? damaged("length") : INGOT_OK;
}

static ingot_status find_section(const uint8_t *bytes, const file_header *header, const char *tag,
                                 const char *description, section *found) {
  for (size_t i = 0; i < header->section_count; i++) {
    memcpy(found, bytes + sizeof *header + i * sizeof *found, sizeof *found);
    if (strncmp(found->tag, tag, sizeof found->tag) != 0) continue;
    if (found->offset <= header->file_size && found->size <= header->file_size - found->offset &&
        checksum(bytes + found->offset, found->size) == found->checksum)
      return INGOT_OK;
    break;
  }
  return damaged(description);
}

ingot_status engine_file_open(onnx_input *input, arena *a, const char **records) {
  const uint8_t *bytes = input->file_bytes;
  file_header header = {0};
  section graph_section = {0}, tuning = {0};
  PASS(read_header(bytes, input->file->size, &header));
  PASS(find_section(bytes, &header, "MODEL", "graph", &graph_section));
  PASS(find_section(bytes, &header, "TUNING", "list of tactics", &tuning));
  NEED_MEMORY(*records = arena_string(a, (const char *)bytes + tuning.offset, tuning.size));
  input->offset = graph_section.offset;
  input->size = graph_section.size;
  input->is_engine = true;
  return INGOT_OK;
}

typedef struct {
  new_file file;
  uint64_t size;
} engine_writer;

static ingot_status append(void *user, const void *data, size_t size, uint64_t *offset) {
  engine_writer *w = user;
  *offset = w->size;
  w->size += size;
  return new_file_write(&w->file, *offset, data, size);
}

static ingot_status append_section(engine_writer *w, const void *data, size_t size, section *s) {
  s->size = size;
  s->checksum = checksum(data, size);
  return append(w, data, size, &s->offset);
}

static ingot_status write_contents(engine_writer *w, const model *m, const char *records,
                                   buffer *proto) {
  struct {
    file_header header;
    section sections[2];
    uint64_t checksum;
  } front = {{.version = FORMAT_VERSION, .oldest_reader = 1, .section_count = 2},
             {{"MODEL"}, {"TUNING"}}};
  w->size = sizeof front;
  PASS(onnx_write(m, &(weight_store){"weights", true, append, w}, proto));
  PASS(append_section(w, proto->data, proto->size, &front.sections[0]));
  PASS(append_section(w, records, strlen(records), &front.sections[1]));
  memcpy(front.header.magic, magic, sizeof magic);
  front.header.file_size = w->size;
  front.checksum = checksum(&front, sizeof front - sizeof front.checksum);
  return new_file_write(&w->file, 0, &front, sizeof front);
}

ingot_status engine_file_write(const char *path, const model *m, const char *records) {
  engine_writer w = {0};
  buffer proto = {0};
  ingot_status status = new_file_begin(&w.file, path);
  if (!status) status = write_contents(&w, m, records, &proto);
  buffer_free(&proto);
  return new_file_finish(&w.file, status);
}
