// Prints the operator table for scripts/operator_table.py: domain, name, opset and notes.
#include <stdio.h>

#include "ops/ops.h"

int main(void) {
  const op *o;
  for (size_t i = 0; (o = op_at(i)); i++)
    printf("%s\t%s\t%d\t%s\n", o->domain ? o->domain : "", o->name, o->since,
           o->notes ? o->notes : "");
  return 0;
}
