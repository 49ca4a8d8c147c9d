// A folder's files, and what has become of each. The results file is the only record of what is
// done, so no kill can leave the two at odds.
#pragma once

#include <pthread.h>

#include "batch/progress_bar.h"
#include "batch/scorer.h"
#include "file_list.h"

typedef struct {
  const char *name;  // Within the folder.
  bool has_result;
  json_object *failure;  // Its entry, if it failed in this run.
} batch_file;

typedef struct {
  file_list paths;
  batch_file *files;  // In order of name.
  size_t count, resumed, scored, failed;
  const char *results_path;
  FILE *results;
  bool is_broken;  // A write failed, and may have left half a line.
  double synced_ms;
  progress_bar bar;
  pthread_mutex_t lock;
} ledger;

// Free the ledger whatever the outcome.
outcome ledger_list(ledger *l, const char *folder);
// Locks the results file, and reads what earlier runs have put in it.
outcome ledger_resume(ledger *l, const batch_model *model, const char *results_path);
// Appends a result, or notes a failure, unless the file has been settled. Any thread may call it.
outcome ledger_take(ledger *l, json_object *entry);
// Waits until the results are on the disk.
outcome ledger_sync(ledger *l);
void ledger_free(ledger *l);
