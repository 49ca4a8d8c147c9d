// Checks a request against its model's configuration, and shapes its response. Messages keep the
// phrases of Triton's that clients match on.
#include <string.h>

#include "scheduling/photo_runs.h"
#include "scheduling/served.h"
#include "scheduling/tensors.h"

static serve_error *check_contents(const job *j, const serve_tensor *t) {
  if (t->dtype == INGOT_STRING && t->buffer)
    return error_invalid("input '%s' is BYTES, which must be in host memory", t->name);
  size_t count = elements_from(t, 0);
  if (count == SIZE_MAX || (!count && elements_from(t, 1) == SIZE_MAX))
    return error_invalid("input '%s' has too many elements in shape %s", t->name,
                         describe_shape(t).text);
  if (span_bytes(t, 0, count) == t->bytes) return NULL;
  if (t->dtype == INGOT_STRING)
    return error_invalid(
        "expected %zu string elements for inference input '%s' for model '%s', "
        "each a 4-byte length and that many bytes, but its %zu bytes are not that",
        count, t->name, served_model_config(j->request.model)->name, t->bytes);
  return error_invalid(
      "input byte size mismatch for input '%s' for model '%s'. Expected %zu, got %zu", t->name,
      served_model_config(j->request.model)->name, least_bytes(t), t->bytes);
}

static serve_error *check_input(const job *j, const config_tensor *declared,
                                const serve_tensor *t) {
  const char *model = served_model_config(j->request.model)->name;
  bool batched = j->face->max_batch_size > 0;
  serve_tensor expected = declared_tensor(declared, batched);
  if (t->dtype != expected.dtype)
    return error_invalid("inference input '%s' data-type is '%s', but model '%s' expects '%s'",
                         t->name, describe_dtype(t->dtype), model, describe_dtype(expected.dtype));
  for (int axis = 0; axis < t->rank; axis++)
    if (t->shape[axis] < 0)
      return error_invalid(
          "all dimensions of input '%s' should be specified for model '%s', got %s", t->name, model,
          describe_shape(t).text);
  if (!shapes_agree(t, &expected))
    return error_invalid(
        "unexpected shape for input '%s' for model '%s'. Expected %s, got %s%s", t->name, model,
        describe_shape(&expected).text, describe_shape(t).text,
        batched ? ". The first axis is the batch, as max_batch_size is above 0" : "");
  return check_contents(j, t);
}

static serve_error *check_rows(job *j) {
  const infer_request *r = &j->request;
  int32_t most = j->face->max_batch_size;
  j->rows = most > 0 && r->input_count ? r->inputs[0].shape[0] : 1;
  if (most <= 0) return NULL;
  for (size_t i = 1; i < r->input_count; i++)
    if (r->inputs[i].shape[0] != j->rows)
      return error_invalid("input '%s' batch size does not match other inputs for '%s'",
                           r->inputs[i].name, j->face->name);
  if (j->face->sequence_batching && j->rows != 1)
    return error_invalid(
        "inference request to model '%s' must specify batch-size 1 due to "
        "requirements of sequence batcher",
        j->face->name);
  if (j->rows > most && !(j->may_exceed_batch && r->inputs[0].bytes >= (size_t)j->rows))
    return error_invalid("inference request batch-size must be <= %d for '%s'", most,
                         j->face->name);
  return NULL;
}

static serve_error *check_inputs(job *j) {
  const infer_request *r = &j->request;
  const config_tensors *inputs = &j->face->input;
  const char *model = served_model_config(r->model)->name;
  for (size_t i = 0; i < r->input_count; i++) {
    const serve_tensor *given = &r->inputs[i];
    const config_tensor *declared = config_tensor_named(inputs, given->name);
    if (!declared)
      return error_invalid("unexpected inference input '%s' for model '%s'", given->name, model);
    serve_tensor *fed = &j->feed[declared - inputs->items];
    if (fed->dtype) return error_invalid("input '%s' already exists in request", given->name);
    SERVE_PASS(check_input(j, declared, given));
    *fed = *given;
    j->work += elements_from(given, 0);
    if (!j->is_part) j->held_bytes += given->bytes;
    if (declared->reshape && !reshape_tensor(fed, j->face->max_batch_size > 0, &declared->dims,
                                             &declared->reshape->shape))
      return error_invalid("input '%s' of shape %s cannot be reshaped as model '%s' asks",
                           given->name, describe_shape(given).text, model);
  }
  for (size_t i = 0; i < inputs->count; i++)
    if (!j->feed[i].dtype && !inputs->items[i].optional)
      return error_invalid(
          "expected %zu inputs but got %zu inputs for model '%s'. Please provide "
          "all required input(s): '%s' is missing",
          inputs->count, r->input_count, model, inputs->items[i].name);
  return check_rows(j);
}

static serve_error *check_wanted(const served_model *model, job *j, size_t result_count) {
  static const wanted_output plainly;
  const infer_request *r = &j->request;
  const config_tensors *outputs = &j->face->output;
  for (size_t i = 0; i < r->wanted_count; i++) {
    const config_tensor *declared = config_tensor_named(outputs, r->wanted[i].name);
    if (!declared)
      return error_invalid("unexpected inference output '%s' for model '%s'", r->wanted[i].name,
                           model->ports.config->name);
    const wanted_output **want = &j->wants[declared - outputs->items];
    if (*want) return error_invalid("output '%s' is asked for twice", declared->name);
    *want = &r->wanted[i];
  }
  // The cache and a sequence's state need outputs that the client may not, and on the host.
  bool keeps_all = model->cache || j->face->sequence_batching;
  for (size_t i = 0; i < result_count && (keeps_all || !r->wanted_count); i++)
    j->wants[i] = &plainly;
  return NULL;
}

serve_error *job_check(served_model *model, job *j) {
  infer_request *r = &j->request;
  const model_ports *ports = &model->ports;
  bool is_photo = r->input_count == 1 && photo_is_meant(model, r->inputs[0].name);
  j->face = ports->config;
  if (is_photo) SERVE_PASS(photo_face(model, r->inputs[0].name, &j->face));
  size_t result_count = is_photo ? PHOTO_OUTPUTS : ports->output_count;
  SERVE_NEED(j->feed = request_allocate_array(r, ports->input_count, sizeof *j->feed));
  SERVE_NEED(j->results = request_allocate_array(r, result_count, sizeof *j->results));
  SERVE_NEED(j->wants = request_allocate_array(r, result_count, sizeof(wanted_output *)));
  SERVE_PASS(check_inputs(j));
  if (is_photo) SERVE_PASS(photo_shape_feed(j));
  return check_wanted(model, j, result_count);
}

// ---- The response ------------------------------------------------------------------------------

serve_error *present_output(const model_ports *ports, const config_tensor *declared,
                            serve_tensor *t) {
  if (!declared) return NULL;
  if (declared->reshape &&
      !reshape_tensor(t, ports->batched, &declared->reshape->shape, &declared->dims))
    return error_new(SERVE_INTERNAL,
                     "output '%s' has shape %s, which is not the configuration's `reshape`",
                     declared->name, describe_shape(t).text);
  // A configuration cannot say that a tensor has no axes.
  if (t->rank == ports->batched && declared->dims.count == 1) t->shape[t->rank++] = 1;
  return NULL;
}

void job_set_empty_results(job *j) {
  for (size_t i = 0; i < j->face->output.count; i++) {
    serve_tensor *t = &j->results[i];
    *t = declared_tensor(&j->face->output.items[i], true);
    t->data = j->results;
    for (int axis = 0; axis < t->rank; axis++)
      if (t->shape[axis] < 0) t->shape[axis] = 0;
  }
}

static serve_error *put_in_place(infer_request *r, const wanted_output *want, serve_tensor *t) {
  if (!want->place && !want->buffer) return NULL;
  if (t->bytes > want->capacity)
    return error_invalid(
        "shared memory size specified with the request for output '%s' (%zu "
        "bytes) should be at least %zu bytes to hold the results",
        t->name, want->capacity, t->bytes);
  SERVE_PASS(bring_to_host(r, t));
  if (want->buffer)
    SERVE_PASS(error_from_status(ingot_buffer_write(want->buffer, t->data, t->bytes)));
  else if (t->bytes)
    memcpy(want->place, t->data, t->bytes);
  t->data = want->place;
  t->buffer = want->buffer;
  return NULL;
}

// The results keep their places, as a parent may read them.
static serve_error *drop_missing_outputs(infer_request *r) {
  const serve_tensor *all = r->outputs;
  size_t count = r->output_count, given = 0;
  while (given < count && all[given].dtype) given++;
  if (given == count) return NULL;
  SERVE_NEED(r->outputs = request_allocate(r, count * sizeof *all));
  r->output_count = 0;
  for (size_t i = 0; i < count; i++)
    if (all[i].dtype) r->outputs[r->output_count++] = all[i];
  return NULL;
}

serve_error *job_respond(job *j) {
  infer_request *r = &j->request;
  const config_tensors *outputs = &j->face->output;
  for (size_t i = 0; i < outputs->count; i++) j->results[i].name = outputs->items[i].name;
  if (!r->wanted_count) {
    r->outputs = j->results;
    r->output_count = outputs->count;
    return drop_missing_outputs(r);
  }
  SERVE_NEED(r->outputs = request_allocate(r, r->wanted_count * sizeof *r->outputs));
  for (size_t i = 0; i < r->wanted_count; i++) {
    r->outputs[i] = j->results[config_tensor_named(outputs, r->wanted[i].name) - outputs->items];
    if (!r->outputs[i].dtype)  // A cached response of a script that left it out.
      return error_new(SERVE_INTERNAL, "the model gave no output '%s'", r->wanted[i].name);
    SERVE_PASS(put_in_place(r, &r->wanted[i], &r->outputs[i]));
  }
  r->output_count = r->wanted_count;
  return NULL;
}
