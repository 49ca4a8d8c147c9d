// Prints an engine's report for people.
#pragma once

#include "json_text.h"

// Starts a line with a heading in the first column.
void print_heading(const char *heading);
// "cpu (AMD EPYC, avx2, 2 threads), fp32".
phrase device_phrase(json_object *report);
// The device, inputs, outputs, rewrites, fallbacks and memory.
void print_report(json_object *report);
void print_layers(json_object *report);
