// The ways in which files get scored.
#pragma once

#include "batch/ledger.h"

// These score the ledger's files that lack a result.
outcome score_in_threads(const batch_model *model, ledger *l, int64_t workers);
// Frees the model once the cluster has its copy.
outcome score_on_ray(batch_model *model, ledger *l);

// Scores the files that stdin names, and prints their entries. Ray's actors run this.
outcome score_from_pipe(batch_model *model);
