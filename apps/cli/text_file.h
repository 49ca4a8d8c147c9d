// Text files as editors and spreadsheets save them.
#pragma once

#include "files.h"

// From malloc(), and perhaps empty. It is UTF-8 with \n for line ends, however it was saved.
outcome read_text(const char *path, char **text);
// Ends the line at *at, whatever its ending, and moves past it. NULL after the last.
char *next_line(char **at);
// With a decimal point in every locale. Returns where it ends; NULL unless it is a finite number.
const char *scan_real(const char *text, double *x);
