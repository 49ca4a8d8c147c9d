// Sharing an engine between threads: its pool of contexts, and closing it while they run.
#include "native.h"
#ifdef __GLIBC__
#include <malloc.h>
#endif

static engine_object *all_engines;

void engine_register(engine_object *e) {
  e->next = all_engines;
  e->link = &all_engines;
  if (e->next) e->next->link = &e->next;
  all_engines = e;
}

// Frees the unwanted contexts that are idle, and returns the bytes that they held.
static size_t sweep(engine_object *e) {
  size_t bytes = 0;
  for (pooled_context **link = &e->contexts, *c; (c = *link);) {
    if (c->busy || !c->unwanted) {
      link = &c->next;
      continue;
    }
    *link = c->next;
    bytes += ingot_context_memory(c->context);
    ingot_context_free(c->context);
    free(c);
  }
  return bytes;
}

static size_t discard_contexts(engine_object *e) {
  for (pooled_context *c = e->contexts; c; c = c->next) c->unwanted = true;
  return sweep(e);
}

void engine_unregister(engine_object *e) {
  *e->link = e->next;
  if (e->next) e->next->link = e->link;
  discard_contexts(e);
  ingot_engine_free(e->engine);
}

bool engine_enter(engine_object *e) {
  if (e->closed) {
    raise_error("ClosedError", "the engine is closed; load it again");
    return false;
  }
  e->users++;
  return true;
}

void engine_leave(engine_object *e) {
  if (--e->users || !e->closed) return;
  ingot_engine_free(e->engine);
  e->engine = NULL;
}

// The flag catches a cancel() that came just before the run began.
static bool keep_looping(void *context, const char *stage, size_t done, size_t total) {
  return !((pooled_context *)context)->cancelled && report_progress(NULL, stage, done, total);
}

static pooled_context *add_context(engine_object *e) {
  pooled_context *c = calloc(1, sizeof *c);
  if (!c) return (pooled_context *)PyErr_NoMemory();
  if (!succeeded(ingot_context_create(e->engine, &c->context))) {
    free(c);
    return NULL;
  }
  ingot_context_set_progress(c->context, keep_looping, c);
  c->next = e->contexts;
  return e->contexts = c;
}

// Pictures have contexts of their own, as one plans again whenever an input or output changes
// sides.
pooled_context *context_borrow(engine_object *e, bool for_pictures) {
  if (!engine_enter(e)) return NULL;
  pooled_context *c = e->contexts;
  while (c && (c->busy || c->is_for_pictures != for_pictures)) c = c->next;
  if (!c) c = add_context(e);
  if (!c) {
    engine_leave(e);
    return NULL;
  }
  c->busy = true;
  c->is_for_pictures = for_pictures;
  atomic_store_explicit(&c->cancelled, false, memory_order_relaxed);
  return c;
}

void context_return(engine_object *e, pooled_context *c) {
  c->busy = false;
  if (c->unwanted || e->closed) {
    c->unwanted = true;
    sweep(e);
  }
  engine_leave(e);
}

PyObject *engine_close(PyObject *self, PyObject *unused) {
  engine_object *e = (engine_object *)self;
  e->users++;
  e->closed = true;
  discard_contexts(e);
  engine_leave(e);
  return none();
}

PyObject *engine_cancel(PyObject *self, PyObject *unused) {
  for (pooled_context *c = ((engine_object *)self)->contexts; c; c = c->next) {
    if (!c->busy) continue;
    c->cancelled = true;
    ingot_context_cancel(c->context);
  }
  return none();
}

PyObject *engine_context_bytes(PyObject *self, PyObject *unused) {
  engine_object *e = (engine_object *)self;
  pooled_context *c = context_borrow(e, false);
  if (!c) return NULL;
  size_t bytes = ingot_context_memory(c->context);
  context_return(e, c);
  return PyLong_FromSize_t(bytes);
}

PyObject *clear_cache(PyObject *module, PyObject *unused) {
  size_t bytes = 0;
  for (engine_object *e = all_engines; e; e = e->next) bytes += discard_contexts(e);
#ifdef __GLIBC__
  WITHOUT_GIL(malloc_trim(0));
#endif
  return PyLong_FromSize_t(bytes);
}
