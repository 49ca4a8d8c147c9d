// The server's settings and models, with no ports.
#pragma once

#include "repository/repository.h"

extern server_settings settings;
extern repository *repo;

// Takes the flags of `ingot serve`, with a NULL after the last.
void test_server_start(const char *const *flags);
// Ends the process on an error.
void require(serve_error *error);
