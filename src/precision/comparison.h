// The state of ingot_compare(), which its files share.
#pragma once

#include "base/buffer.h"
#include "precision/agreement.h"
#include "precision/input_range.h"
#include "precision/sample_reader.h"
#include "precision/site_labels.h"

typedef enum { BREAK_NONE, BREAK_NAN, BREAK_INFINITY, BREAK_OVERFLOW } break_kind;

// What is known of one of the candidate's sites.
typedef struct row {
  const site *site;
  const char *tensor;  // The reference's name for it; NULL if it has none.
  block target;        // The reference's numbers, for this sample.
  block unrounded;     // Those of its first run, if a second has replaced them.
  int64_t target_count, unrounded_count;
  const value *source;  // In a reference engine's simplified graph.
  int watched;          // Its place among the probe's watched values.
  struct row *next;     // With the same site in the reference.
  difference own, total;
  bool exceeds_half;  // The reference has numbers that its float16 cannot hold.
} row;

// What later layers are given in place of the row's result.
static inline const float *row_feed(const row *r) {
  return r->unrounded_count == r->target_count ? r->unrounded.data : r->target.data;
}

// The reference is either an engine...
typedef struct {
  ingot_context *context;
  probe probe;  // Only if its own runs do not write all that the candidate's do.
  site_list sites;
  row **rows;  // By its site's index.
  bool rounds;
  tensor *inputs;
} reference_engine;

typedef struct {
  arena memory, scratch;  // The second lasts for a sample.
  sample_reader reader;
  ingot_context *context;
  site_list sites;
  row *rows;  // By the site's index.
  layer_label *labels;
  block numbers;
  ingot_status status;  // Of a tap.
  agreement agreement;
  input_range *ranges;
  name_list *warnings;
  struct {
    const row *row;
    break_kind kind;
    bool in_reference;
    const char *sample;
  } first_break;

  reference_engine reference;
  // ...or saved tensors.
  const ingot_samples *saved;
  ingot_sample saved_entry;
  size_t saved_index;
} comparison;

// Makes room for `count` floats in a block. After a failure, which it keeps, it gives NULL.
float *comparison_floats(comparison *c, block *b, int64_t count);
ingot_status comparison_warn(comparison *c, const char *text);

// compare_engines.c. The second and the third set the rows' targets.
ingot_status reference_open(comparison *c, ingot_engine *engine);
ingot_status reference_run(comparison *c, const tensor *inputs, answer *a);
// Runs again, rounding each tensor as the candidate stores it. So both give a layer the same
// inputs, and a poor scale counts against the layer that has it, not against its readers.
ingot_status reference_run_rounded(comparison *c);
void reference_close(reference_engine *r);

// compare_saved.c. The first sets the rows' targets; the second follows the candidate's run.
ingot_status saved_load(comparison *c);
ingot_status saved_answer(comparison *c, answer *a);

// compare_report.c
ingot_status comparison_report(comparison *c, buffer *b);
