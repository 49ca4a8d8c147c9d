// The main graph: its inputs, its outputs, and the nodes between them.
#include "onnx/read_graph.h"

#include <stdlib.h>
#include <string.h>

#include "onnx/scope.h"

static bool is_listed(const name_list *list, pb_reader name) {
  while (list && !pb_equals(name, list->name)) list = list->next;
  return list != NULL;
}

// Gives each input a definition without a value, unless it keeps its default.
static ingot_status declare_inputs(scope *s, pb_reader message, model *m) {
  arena *memory = s->reader->arena;
  NEED_MEMORY(m->overridable = ARENA_NEW(memory, const char *, pb_count(message, GRAPH_INPUT)));
  for (pb_field info; pb_find(&message, GRAPH_INPUT, &info);) {
    pb_reader name = pb_get(info.bytes, INFO_NAME).bytes;
    definition *d = scope_find(s, name);
    if (!d || !d->initializer.number) {
      PASS(scope_define(s, name, (definition){0}));
    } else if (is_listed(s->reader->input->overrides, name)) {
      d->initializer = (pb_field){0};
    } else if (s->reader->ir_version >= 4) {  // Before that, every initializer had to be listed.
      NEED_MEMORY(m->overridable[m->overridable_count++] = read_string(memory, name));
    }
  }
  for (const name_list *o = s->reader->input->overrides; o; o = o->next) {
    const definition *d = scope_find(s, pb_text(o->name));
    if (!d || d->initializer.number || d->producer)
      return fail(INGOT_INVALID_ARGUMENT, "there is no input '%s' to override%s", o->name,
                  s->reader->input->is_engine ? "; build the engine again with that option" : "");
  }
  return INGOT_OK;
}

static ingot_status read_inputs(scope *s, pb_reader message) {
  graph *g = s->closure->graph;
  for (pb_field info; pb_find(&message, GRAPH_INPUT, &info);) {
    pb_reader name = pb_get(info.bytes, INFO_NAME).bytes;
    definition *d = scope_find(s, name);
    if (d->initializer.number || (s->reader->input->outputs && !d->needed)) continue;
    const char *text = read_string(g->arena, name);
    NEED_MEMORY(text && (d->value = graph_add_input(g, text, (fact){0})));
    TRY(read_declared_type(s->reader, info.bytes, g->symbols, &d->value->fact.type), "input '%s'",
        text);
  }
  return INGOT_OK;
}

// `text` is a tensor's name, or else NODE:INDEX.
static ingot_status find_chosen_tensor(const scope *s, const char *text, pb_reader *name) {
  *name = pb_text(text);
  if (scope_find(s, *name)) return INGOT_OK;
  const char *colon = strrchr(text, ':');
  bool has_index = colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
  for (const pending_node *p = s->nodes; has_index && p < s->nodes + s->node_count; p++) {
    if (!pb_equals((pb_reader){name->at, name->at + (colon - text)}, p->name)) continue;
    pb_reader rest = p->message;
    int64_t index = strtoll(colon + 1, NULL, 10);
    for (pb_field output; pb_find(&rest, NODE_OUTPUT, &output); index--) {
      *name = output.bytes;
      if (!index && pb_size(*name)) return INGOT_OK;
    }
    return fail(INGOT_INVALID_ARGUMENT, "node '%s' has no output %s; they count from 0", p->name,
                colon + 1);
  }
  return fail(INGOT_INVALID_ARGUMENT, "the model has no tensor '%s' to make an output of%s%s", text,
              has_index ? ", nor such a node" : "",
              s->reader->input->is_engine
                  ? "; an engine keeps only those that survive its rewrites, so try the ONNX file"
                  : "; name one of a node's outputs, or write NODE:0");
}

static ingot_status name_outputs(scope *s, pb_reader message, model *m) {
  graph *g = m->graph;
  NEED_MEMORY(m->declared_ranks = ARENA_NEW(g->arena, int, g->sink->in_count));
  const name_list *chosen = s->reader->input->outputs;
  for (int i = 0; i < g->sink->in_count; i++) {
    pb_field info = {0};
    if (!chosen) pb_find(&message, GRAPH_OUTPUT, &info);
    pb_reader name = pb_get(info.bytes, INFO_NAME).bytes;
    if (chosen) PASS(find_chosen_tensor(s, chosen->name, &name));
    NEED_MEMORY(g->output_names[i] = read_string(g->arena, name));
    for (int earlier = 0; chosen && earlier < i; earlier++)
      if (pb_equals(name, g->output_names[earlier]))
        return fail(INGOT_INVALID_ARGUMENT, "'%s' makes an output of '%s' a second time; drop it",
                    chosen->name, g->output_names[i]);
    m->declared_ranks[i] = chosen ? UNKNOWN_RANK : read_declared_rank(info.bytes);
    if (chosen) chosen = chosen->next;
  }
  return INGOT_OK;
}

static ingot_status connect_outputs(scope *s, graph *g) {
  for (int i = 0; i < g->sink->in_count; i++) {
    value *v;
    TRY(scope_resolve(s, pb_text(g->output_names[i]), &v), "output %d", i);
    if (!v) return fail(INGOT_INVALID_MODEL, "output %d has no name; export the model again", i);
    node_set_input(g->sink, i, v);
  }
  return INGOT_OK;
}

ingot_status read_graph(reader *r, pb_reader message, model *m) {
  size_t output_count = r->input->outputs ? 0 : pb_count(message, GRAPH_OUTPUT);
  for (const name_list *o = r->input->outputs; o; o = o->next) output_count++;
  if (!output_count)
    return fail(INGOT_INVALID_MODEL, "the graph has no outputs; export the model again");
  if (output_count > INT32_MAX / 64)
    return fail(INGOT_UNSUPPORTED, "the graph has over %d outputs", INT32_MAX / 64);
  NEED_MEMORY(m->graph = graph_create(r->arena, r->allowance, (int)output_count));
  scope root = {r, &(closure){m->graph}, .opsets = m->opsets, .definitions = {r->scratch}};
  PASS(scope_list(&root, message, GRAPH_NODE));
  m->node_count = root.node_count;
  PASS(declare_inputs(&root, message, m));
  PASS(name_outputs(&root, message, m));
  mark_needed(&root, m->graph->output_names, (int)output_count);
  PASS(refuse_missing_operators(&root));
  PASS(read_inputs(&root, message));
  PASS(read_nodes(&root));
  PASS(connect_outputs(&root, m->graph));
  graph_prune_all(m->graph);
  return INGOT_OK;
}
