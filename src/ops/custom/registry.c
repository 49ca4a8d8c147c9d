// The process's plug-ins. Nothing is ever removed, since engines point into them.
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "ops/custom/custom.h"
#include "ops/custom/decoders.h"

typedef struct registered {
  const ingot_plugin *plugin;
  arena memory;
  custom_op *operators;
  size_t operator_count;
  const struct registered *earlier;
} registered;

static const registered *_Atomic latest;

const op *custom_op_find(const char *domain, const char *name) {
  for (const registered *r = latest; r; r = r->earlier)
    for (const custom_op *c = r->operators; c < r->operators + r->operator_count; c++)
      if (!strcmp(c->op.name, name) && !strcmp(c->op.domain ? c->op.domain : "", domain))
        return &c->op;
  return NULL;
}

static ingot_status define_operators(registered *r) {
  const ingot_operator *const *list = r->plugin->operators;
  while (list && list[r->operator_count]) r->operator_count++;
  NEED_MEMORY(r->operators = ARENA_NEW(&r->memory, custom_op, r->operator_count));
  for (size_t i = 0; list && list[i]; i++) {
    if (!list[i]->name) return fail(INGOT_INVALID_ARGUMENT, "operator %zu has no name", i);
    for (size_t j = 0; j < i; j++)
      if (!strcmp(list[j]->name, list[i]->name))
        return fail(INGOT_INVALID_ARGUMENT, "it has two operators named %s", list[i]->name);
    TRY(custom_op_define(list[i], &r->memory, &r->operators[i]), "operator %s", list[i]->name);
  }
  return INGOT_OK;
}

const ingot_decoder *custom_decoder_find(const char *name) {
  for (const registered *r = latest; r; r = r->earlier)
    for (const ingot_decoder *const *d = r->plugin->decoders; d && *d; d++)
      if (!strcmp((*d)->name, name)) return *d;
  return NULL;
}

void custom_decoders_list(buffer *names) {
  for (const registered *r = latest; r; r = r->earlier)
    for (const ingot_decoder *const *d = r->plugin->decoders; d && *d; d++)
      if (custom_decoder_find((*d)->name) == *d) buffer_printf(names, ", %s", (*d)->name);
}

static ingot_status check_decoders(const ingot_decoder *const *list) {
  static const char letters[] =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:";
  for (size_t i = 0; list && list[i]; i++) {
    const char *name = list[i]->name ? list[i]->name : "";
    if (!*name || strlen(name) > 64 || name[strspn(name, letters)] || !strcmp(name, "none") ||
        !strcmp(name, "classes"))
      return fail(INGOT_INVALID_ARGUMENT,
                  "a decoder cannot be named '%.80s'; use up to 64 letters, digits and _ - . : "
                  "but not 'none' or 'classes'",
                  name);
    if (!list[i]->decode) return fail(INGOT_INVALID_ARGUMENT, "decoder %s needs `decode`", name);
    for (size_t j = 0; j < i; j++)
      if (!strcmp(list[j]->name, name))
        return fail(INGOT_INVALID_ARGUMENT, "it has two decoders named %s", name);
  }
  return INGOT_OK;
}

ingot_status ingot_plugin_register(const ingot_plugin *plugin) {
  if (!plugin) return fail(INGOT_INVALID_ARGUMENT, "`plugin` is NULL");
  if (plugin->version < 1 || plugin->version > INGOT_PLUGIN_VERSION)
    return fail(INGOT_UNSUPPORTED,
                "it is for version %d of the plug-in interface, and Ingot %s takes 1 to %d; "
                "update Ingot, or build it with this release's ingot_plugin.h",
                plugin->version, ingot_version(), INGOT_PLUGIN_VERSION);
  PASS(check_decoders(plugin->decoders));
  registered *r = calloc(1, sizeof *r);
  NEED_MEMORY(r);
  r->plugin = plugin;
  ingot_status status = define_operators(r);
  if (status) {
    arena_free(&r->memory);
    free(r);
    return status;
  }
  r->earlier = latest;
  while (!atomic_compare_exchange_weak(&latest, &r->earlier, r)) continue;
  return INGOT_OK;
}

static ingot_status load(const char *path) {
  // Given a bare name, dlopen() would search the system's folders.
  char whole[PATH_MAX];
  if (!realpath(path, whole)) return fail(INGOT_IO_ERROR, "%s; check the path", strerror(errno));
  void *library = dlopen(whole, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!library)
    return fail(INGOT_INVALID_ARGUMENT, "%s; build it for this machine, as with `cc -shared -fPIC`",
                dlerror());
  const ingot_plugin *plugin = dlsym(library, "ingot_plugin_entry");
  if (plugin) return ingot_plugin_register(plugin);
  return fail(INGOT_INVALID_ARGUMENT,
              "the library has no INGOT_PLUGIN(); one for another runtime must be written again "
              "against ingot_plugin.h");
}

ingot_status ingot_plugin_load(const char *path) {
  if (!path) return fail(INGOT_INVALID_ARGUMENT, "`path` is NULL");
  TRY(load(path), "plug-in '%s'", path);
  return INGOT_OK;
}
