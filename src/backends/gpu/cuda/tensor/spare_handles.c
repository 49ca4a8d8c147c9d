#include "backends/gpu/cuda/tensor/spare_handles.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct spare {
  accelerator *owner;
  const product_library *library;
  void *handle;
  struct spare *next;
} spare;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static spare *spares;

void *spare_handle_take(accelerator *a, const product_library *library) {
  pthread_mutex_lock(&lock);
  spare **link = &spares;
  while (*link && ((*link)->owner != a || (*link)->library != library)) link = &(*link)->next;
  spare *found = *link;
  if (found) *link = found->next;
  pthread_mutex_unlock(&lock);
  void *handle = found ? found->handle : NULL;
  free(found);
  return handle;
}

void spare_handle_keep(accelerator *a, const product_library *library, void *handle) {
  spare *s = malloc(sizeof *s);
  if (!s) return;  // Losing the handle does less harm than destroying it.
  pthread_mutex_lock(&lock);
  *s = (spare){a, library, handle, spares};
  spares = s;
  pthread_mutex_unlock(&lock);
}
