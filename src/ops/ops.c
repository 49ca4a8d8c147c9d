#include "ops/ops.h"

#include <string.h>

static const op *const table[] = {
#define OP(name) &op_##name,
#include "ops/ops.def"
#undef OP
};

const op *op_find(const char *domain, const char *name) {
  for (size_t i = 0; i < COUNT_OF(table); i++)
    if (!strcmp(table[i]->name, name) && !strcmp(table[i]->domain ? table[i]->domain : "", domain))
      return table[i];
  return NULL;
}

const op *op_at(size_t index) { return index < COUNT_OF(table) ? table[index] : NULL; }
