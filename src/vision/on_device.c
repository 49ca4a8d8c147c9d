// Preprocessing straight into a context's input. For an accelerator, frames go up as the bytes that
// they are, or are read where they lie.
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/gpu.h"
#include "backends/gpu/pictures/picture_arguments.h"
#include "runtime/own_input.h"
#include "vision/vision.h"

GPU_TEXT(picture_arguments);
GPU_TEXT(picture);

// The bytes of a plane that are read: `rows` rows of `width`, from byte `left` of row `top` on.
typedef struct {
  size_t left, top, width, rows;
  size_t staged_at;  // For a frame in host memory.
  void *borrowed;    // For one in device memory.
} plane_part;

// Positions count bytes of the staging, of which the job has those from `start` to `end`.
typedef struct {
  const ingot_frame *frame;
  picture_part part;
  resample_filter across, down;
  bool owns_filters;  // Otherwise they are the previous job's.
  plane_part planes[3];
  size_t start, across_at, down_at, end;
} picture_job;

typedef struct {
  const ingot_vision *vision;
  accelerator *accelerator;
  device_queue *queue;
  driver_kernel *kernel;
  char *pinned, *staged;  // The table of levels comes first.
} picture_batch;

static ingot_status find_kernel(accelerator *a, driver_kernel **loaded) {
  buffer code = {0};
  source_define(&code, "THREADS", GROUP_THREADS);
  source_define(&code, "WEIGHT_BITS", RESAMPLE_WEIGHT_BITS);
  source_define(&code, "YUV_BITS", YUV_BITS);
  buffer_printf(&code, "%s%s", gpu_text_picture_arguments, gpu_text_picture);
  bool was_compiled;
  ingot_status status =
      code.failed ? fail_out_of_memory() : accelerator_kernel(a, code.data, loaded, &was_compiled);
  buffer_free(&code);
  return status;
}

static size_t filter_bytes(const resample_filter *f) {
  return (size_t)(f->pitch * (f->taps + 1)) * sizeof *f->table;
}

static size_t take(size_t *used, size_t bytes) {
  size_t at = *used;
  *used += (size_t)round_up((int64_t)bytes, 64);
  return at;
}

static plane_part find_plane_part(const picture_job *job, int plane) {
  const resample_filter *across = &job->across, *down = &job->down;
  frame_point a = frame_locate(job->frame, across->first, down->first),
              b = frame_locate(job->frame, across->first + across->length - 1,
                               down->first + down->length - 1);
  const frame_component *c = frame_plane_layout(job->frame->format, plane);
  size_t left = (size_t)min_i64(a.x, b.x) >> c->shift_x,
         top = (size_t)min_i64(a.y, b.y) >> c->shift_y;
  size_t right = (size_t)max_i64(a.x, b.x) >> c->shift_x,
         bottom = (size_t)max_i64(a.y, b.y) >> c->shift_y;
  return (plane_part){left * (size_t)c->step, top, (right - left + 1) * (size_t)c->step,
                      bottom - top + 1};
}

static const uint8_t *plane_row(const picture_job *job, int plane, size_t row) {
  const plane_part *p = &job->planes[plane];
  return job->frame->planes[plane] + (p->top + row) * job->frame->row_bytes[plane] + p->left;
}

// Making the filters takes about as long as a frame takes to cross, so frames of one size share
// them.
static ingot_status plan_filters(const ingot_vision *v, const picture_job *previous,
                                 picture_job *job, size_t *used) {
  const rectangle *region = &job->frame->region;
  job->part = vision_part(v, region->width, region->height);
  job->owns_filters = !previous || previous->frame->region.width != region->width ||
                      previous->frame->region.height != region->height;
  if (!job->owns_filters) {
    job->across = previous->across;
    job->down = previous->down;
    job->across_at = previous->across_at;
    job->down_at = previous->down_at;
    return INGOT_OK;
  }
  int method = vision_choice(v, KEY_RESAMPLE);
  NEED_MEMORY(resample_filter_make(&job->across, job->part.across, method) &&
              resample_filter_make(&job->down, job->part.down, method));
  job->across_at = take(used, filter_bytes(&job->across));
  job->down_at = take(used, filter_bytes(&job->down));
  return INGOT_OK;
}

static ingot_status plan_job(const picture_batch *b, const ingot_frame *frame,
                             const picture_job *previous, picture_job *job, size_t *used) {
  job->frame = frame;
  PASS(plan_filters(b->vision, previous, job, used));
  for (int i = 0; i < frame_plane_count(frame->format); i++) {
    plane_part *p = &job->planes[i];
    *p = find_plane_part(job, i);
    if (frame->on_device)
      TRY(accelerator_borrow(b->accelerator, (void *)plane_row(job, i, 0),
                             (p->rows - 1) * frame->row_bytes[i] + p->width, &p->borrowed),
          "plane %d", i);
    else
      p->staged_at = take(used, p->rows * p->width);
  }
  job->end = *used;
  return INGOT_OK;
}

// Giving back borrowed memory only forgets its address, so the kernels need not have ended.
static void free_job(const picture_batch *b, picture_job *job) {
  if (job->owns_filters) {
    resample_filter_free(&job->across);
    resample_filter_free(&job->down);
  }
  for (int i = 0; i < 3; i++) accelerator_release(b->accelerator, job->planes[i].borrowed);
}

static picture_component describe_component(const picture_job *job, int index) {
  const frame_component *c = &job->frame->format->components[index];
  const plane_part *p = &job->planes[c->plane];
  long row_bytes = (long)(p->borrowed ? job->frame->row_bytes[c->plane] : p->width);
  return (picture_component){c->offset - (long)p->top * row_bytes - (long)p->left, row_bytes,
                             c->step, c->shift_x, c->shift_y};
}

static picture_arguments describe_job(const ingot_vision *v, const picture_job *job) {
  frame_point corner = frame_locate(job->frame, job->across.first, job->down.first),
              next = frame_locate(job->frame, job->across.first + 1, job->down.first);
  yuv_matrix m = frame_matrix(job->frame);
  return (picture_arguments){.first = describe_component(job, 0),
                             .second = describe_component(job, 1),
                             .third = describe_component(job, 2),
                             .width = v->width,
                             .height = v->height,
                             .left = (int)job->part.left,
                             .top = (int)job->part.top,
                             .part_width = (int)job->part.across.count,
                             .part_height = (int)job->part.down.count,
                             .origin_x = corner.x,
                             .origin_y = corner.y,
                             .right_x = next.x - corner.x,
                             .right_y = next.y - corner.y,
                             .across_taps = (int)job->across.taps,
                             .across_pitch = (int)job->across.pitch,
                             .down_taps = (int)job->down.taps,
                             .down_pitch = (int)job->down.pitch,
                             .is_rgb = job->frame->format->colours != COLOURS_YUV,
                             .black = m.black,
                             .luma_gain = m.luma_gain,
                             .red_cr = m.red_cr,
                             .green_cb = m.green_cb,
                             .green_cr = m.green_cr,
                             .blue_cb = m.blue_cb,
                             .channels = v->channels,
                             .is_planar = vision_choice(v, KEY_LAYOUT) == LAYOUT_NCHW,
                             .is_reversed = vision_choice(v, KEY_CHANNELS) == CHANNELS_BGR,
                             .element_bytes = (int)ingot_dtype_size(v->dtype),
                             .pad = (uint8_t)vision_number(v, KEY_PAD)};
}

// The job crosses to the device and runs while the next is being staged.
static ingot_status queue_job(const picture_batch *b, const picture_job *job, char *item) {
  const frame_format *format = job->frame->format;
  if (job->owns_filters) {
    memcpy(b->pinned + job->across_at, job->across.table, filter_bytes(&job->across));
    memcpy(b->pinned + job->down_at, job->down.table, filter_bytes(&job->down));
  }
  for (int i = 0; i < frame_plane_count(format); i++) {
    const plane_part *p = &job->planes[i];
    size_t together = p->width == job->frame->row_bytes[i] ? p->rows : 1;
    for (size_t row = 0; !p->borrowed && row < p->rows; row += together)
      memcpy(b->pinned + p->staged_at + row * p->width, plane_row(job, i, row),
             together * p->width);
  }
  PASS(queue_upload(b->queue, b->staged + job->start, b->pinned + job->start,
                    job->end - job->start));
  picture_arguments a = describe_job(b->vision, job);
  launch l = {{ceil_div((int64_t)a.width * a.height, GROUP_THREADS), 1, 1},
              GROUP_THREADS,
              7,
              {item, b->staged, b->staged + job->across_at, b->staged + job->down_at},
              &a,
              sizeof a};
  for (int i = 0; i < 3; i++) {
    const plane_part *p = &job->planes[format->components[i].plane];
    l.operands[4 + i] = p->borrowed ? p->borrowed : b->staged + p->staged_at;
  }
  PASS(queue_launch(b->queue, b->kernel, &l));
  return queue_submit(b->queue);
}

static ingot_status queue_jobs(picture_batch *b, ingot_context *c, const ingot_frame *const *frames,
                               picture_job *jobs, size_t count, char *items) {
  size_t used = sizeof b->vision->levels;
  bool any_on_device = false;
  for (size_t i = 0; i < count; i++) {
    jobs[i].start = i ? used : 0;
    TRY(plan_job(b, frames[i], i ? &jobs[i - 1] : NULL, &jobs[i], &used), "frame %zu", i);
    any_on_device |= frames[i]->on_device;
  }
  PASS(find_kernel(b->accelerator, &b->kernel));
  PASS(context_stage(c, used, &b->pinned, &b->staged));
  memcpy(b->pinned, b->vision->levels, sizeof b->vision->levels);
  if (any_on_device) PASS(queue_order(b->queue, NULL, true));
  for (size_t i = 0; i < count; i++)
    PASS(queue_job(b, &jobs[i], items + i * ingot_vision_item_bytes(b->vision)));
  return INGOT_OK;
}

static ingot_status preprocess_on_device(const ingot_vision *v, ingot_context *c,
                                         const ingot_frame *const *frames, size_t count,
                                         char *items) {
  picture_batch b = {v, c->engine->program.device->accelerator, c->workspace.state->queue};
  for (size_t i = 0; i < count; i++)
    if (frames[i]->on_device && !accelerator_borrows(b.accelerator))
      return fail(INGOT_UNSUPPORTED,
                  "frame %zu is in CUDA device memory, which %s cannot read; copy it to the host",
                  i, accelerator_name(b.accelerator));
  picture_job *jobs = calloc(count, sizeof *jobs);
  NEED_MEMORY(jobs);
  ingot_status status = queue_jobs(&b, c, frames, jobs, count, items);
  // No run will follow, so the caller may free the pixels at once.
  if (status) ingot_status_free(queue_wait(b.queue));
  for (size_t i = 0; i < count; i++) free_job(&b, &jobs[i]);
  free(jobs);
  return status;
}

// Makes the items from `first` on of an input of `batch` items.
static ingot_status fill_items(const ingot_vision *v, ingot_context *c,
                               const ingot_frame *const *frames, size_t count, size_t first,
                               int64_t batch) {
  char *items;
  const int64_t shape[4] = {batch, v->shape[1], v->shape[2], v->shape[3]};
  PASS(context_use_own_input(c, v->dtype, 4, shape, &items));
  size_t bytes = ingot_vision_item_bytes(v);
  items += first * bytes;
  if (c->workspace.state->queue)
    return count ? preprocess_on_device(v, c, frames, count, items) : INGOT_OK;
  for (size_t i = 0; i < count; i++)
    TRY(ingot_vision_preprocess_frame(v, frames[i], items + i * bytes, bytes), "frame %zu", i);
  return INGOT_OK;
}

// After a refusal, a run must not quietly read earlier pictures.
static ingot_status unset_on_failure(ingot_context *c, ingot_status status) {
  if (status && !c->started) ingot_status_free(ingot_context_unset_input(c, NULL));
  return status;
}

ingot_status ingot_vision_set_input(const ingot_vision *vision, ingot_context *context, size_t item,
                                    const uint8_t *rgb, int width, int height, size_t row_bytes) {
  if (!vision || !context || !rgb)
    return fail(INGOT_INVALID_ARGUMENT, "ingot_vision_set_input() was given NULL");
  PASS(vision_check_picture(width, height, row_bytes));
  if (item >= (size_t)vision->shape[0]) return vision_no_such_item(item, vision->shape[0]);
  const ingot_frame frame = frame_of_rgb(rgb, width, height, row_bytes), *frames = &frame;
  return unset_on_failure(context, fill_items(vision, context, &frames, 1, item, vision->shape[0]));
}

static ingot_status check_frames(const ingot_frame *const *frames, size_t count, size_t batch) {
  if (batch < 1 || batch > INT32_MAX || count > batch)
    return fail(INGOT_INVALID_ARGUMENT,
                "%zu frames in a batch of %zu; give a batch of 1 or more that holds them all",
                count, batch);
  for (size_t i = 0; i < count; i++) TRY(frame_check(frames[i]), "frame %zu", i);
  return INGOT_OK;
}

ingot_status ingot_vision_set_frames(const ingot_vision *vision, ingot_context *context,
                                     const ingot_frame *const *frames, size_t count, size_t batch) {
  if (!vision || !context || (!frames && count))
    return fail(INGOT_INVALID_ARGUMENT, "ingot_vision_set_frames() was given NULL");
  ingot_status status = check_frames(frames, count, batch);
  if (!status) status = fill_items(vision, context, frames, count, 0, (int64_t)batch);
  return unset_on_failure(context, status);
}
