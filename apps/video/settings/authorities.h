// Checks a file of trusted certificates at once. FFmpeg would only find that it trusts nobody.
#pragma once

#include "console.h"

outcome check_authorities(const char *path);
