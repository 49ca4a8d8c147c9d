#include "runtime/activity.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/trace.h"
#include "runtime/report.h"

activity_kind step_activity(const step_link *link) {
  if (link->kind == STEP_UPLOAD) return DOING_UPLOAD;
  if (link->kind == STEP_DOWNLOAD) return DOING_DOWNLOAD;
  return link->is_copy ? DOING_COPY : DOING_LAYER;
}

const char *activity_kind_name(activity_kind kind) {
  return (const char *[]){"layer", "copy", "upload", "download", "wait", "other"}[kind];
}

static bool is_for_outputs(const activity *a) { return a->link->layer_index < 0; }

const char *activity_name(const activity *a) {
  if (!a->link) return a->kind == DOING_WAIT ? "(waiting for results)" : "(setting up)";
  return is_for_outputs(a) ? "(outputs)" : node_name(a->link->step.layer.node);
}

bool activity_is_queued(const activity *a) {
  return a->link && a->link->kind != STEP_ON_HOST && a->link->kind != STEP_DYNAMIC;
}

const device *activity_device(const activity *a) {
  const device *d = a->workspace->program->device;
  return activity_is_queued(a) ? d : host_of(d);
}

static const char *kernel_name(const activity *a) {
  const layer *l = &a->link->step.layer;
  if (a->kind == DOING_UPLOAD || a->kind == DOING_DOWNLOAD) return activity_kind_name(a->kind);
  return l->node->body_count && a->kind == DOING_LAYER ? "control" : l->kernel->name;
}

const tensor *activity_results(const activity *a) {
  const workspace *w = a->workspace;
  return a->link->kind == STEP_DYNAMIC
             ? &w->results[w->program->layers[a->link->layer_index].first_result]
             : a->link->step.out;
}

void activity_describe(const activity *a, buffer *json) {
  buffer_printf(json, "\"device\":\"%s\"", device_name(activity_device(a)));
  if (!a->link) return;
  const layer *l = &a->link->step.layer;
  if (!is_for_outputs(a)) buffer_add_text(json, "op", l->node->op->name);
  put_node_names(json, is_for_outputs(a) ? NULL : l->node);
  buffer_printf(json, ",\"shape\":%s", tensor_shape_text(activity_results(a)).text);
  buffer_add_text(json, "kernel", kernel_name(a));
  buffer_add_text(json, "tactic", l->tactic.name);
  if (a->kind != DOING_LAYER) return;
  const char *precision = layer_precision(&a->workspace->program->layers[a->link->layer_index]);
  if (precision) buffer_add_text(json, "precision", precision);
}

activity activity_begin(const workspace *w, activity_kind kind, const step_link *link) {
  activity a = {w, kind, link};
  if (w->state->observer) w->state->observer->begin(w->state->observer, &a);
  a.start_ns = monotonic_nanoseconds();
  return a;
}

// The accelerator's clock gives only a length, so its work is drawn as ending when the wait did.
static void trace_activity(const activity *a) {
  buffer details = {0};
  activity_describe(a, &details);
  trace_span span = {activity_kind_name(a->kind), activity_name(a), a->start_ns, a->end_ns,
                     .details = details.failed ? NULL : details.data};
  if (activity_is_queued(a)) {
    span.device = device_name(activity_device(a));
    uint64_t length = (uint64_t)(a->seconds * 1e9);
    if (length < a->end_ns - a->start_ns) span.start_ns = a->end_ns - length;
  }
  trace_add(&span);
  buffer_free(&details);
}

ingot_status activity_end(activity *a) {
  a->end_ns = monotonic_nanoseconds();
  if (!activity_is_queued(a)) a->seconds = 1e-9 * (double)(a->end_ns - a->start_ns);
  run_state *state = a->workspace->state;
  if (state->trace_start_ns) trace_activity(a);
  return state->observer ? state->observer->end(state->observer, a) : INGOT_OK;
}

void activity_log(const activity *a) {
  const step *s = &a->link->step;
  const node *n = s->layer.node;
  log_message(INGOT_LOG_DEBUG, "%9.1f us  %s %s  %s -> %s  " NODE_FORMAT, a->seconds * 1e6,
              kernel_name(a), s->layer.tactic.name,
              tensor_shape_text(n->in_count ? s->in : &(tensor){0}).text,
              tensor_shape_text(activity_results(a)).text, NODE_ARGS(n));
}

void trace_run(run_state *state) {
  ingot_trace_work("run", "run", state->trace_start_ns);
  state->trace_start_ns = 0;
}
