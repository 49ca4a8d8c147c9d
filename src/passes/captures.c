// Keeps what a body reads from outside to what it must.
#include "passes/passes.h"

ingot_status pass_embed_constants(node *n, int body_index) {
  graph *body = n->bodies[body_index];
  value **captures = body->inputs + body->input_count - body->capture_count;
  for (int i = 0, first = node_first_capture(n, body_index); i < body->capture_count; i++) {
    const value *outer = n->in[first + i];
    if (!outer->constant) continue;
    value *inner = graph_add_constant(body, outer->name, outer->constant);
    NEED_MEMORY(inner);
    value_replace_uses(captures[i], inner);
  }
  return INGOT_OK;
}

void pass_drop_unread_captures(node *n, int body_index) {
  graph *body = n->bodies[body_index];
  value **captures = body->inputs + body->input_count - body->capture_count;
  int first = node_first_capture(n, body_index), kept = 0;
  for (int i = 0; first + i < n->in_count; i++) {
    bool is_own = i < body->capture_count;
    if (is_own && !captures[i]->uses) continue;
    if (is_own) captures[kept] = captures[i];
    node_set_input(n, first + kept++, n->in[first + i]);
  }
  for (; n->in_count > first + kept; n->in_count--, body->input_count--, body->capture_count--)
    node_set_input(n, n->in_count - 1, NULL);
}
