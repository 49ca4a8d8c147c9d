// RESULTS.job says what the results were made with, so that a run resumes only its own.
#pragma once

#include "batch/scorer.h"

// Writes the record if there are no results yet, and otherwise refuses one that differs.
outcome job_record_settle(const batch_model *model, const char *results_path, bool has_results);
