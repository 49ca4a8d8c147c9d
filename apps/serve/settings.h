// What the command line asks of the server. Strings are borrowed from it, and NULL if not given.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  const char **items;
  size_t count;
} setting_list;

typedef struct {
  bool allow;
  const char *address;  // NULL means loopback.
  int64_t port;         // 0 takes any free one.
} endpoint_settings;

enum { MAX_QUANTILES = 16 };

typedef enum { CONTROL_NONE, CONTROL_POLL, CONTROL_EXPLICIT } control_mode;

typedef struct {
  // The network.
  endpoint_settings http, grpc, metrics;
  int64_t http_thread_count;  // 0 leaves it to the server.
  int64_t http_max_input_size, grpc_max_message_size, max_buffered_bytes, max_connections;
  int64_t client_timeout_secs, drain_secs, exit_timeout_secs;
  bool allow_client_shm;

  // Access.
  bool grpc_use_ssl, grpc_use_ssl_mutual;
  const char *grpc_server_cert, *grpc_server_key, *grpc_root_cert;
  const char *tls_cert, *tls_key, *tls_client_ca, *api_key_file;
  setting_list http_restricted_api, grpc_restricted_protocol, allow_host, allow_origin;

  // Models.
  setting_list repositories, load_models;
  const char *model, *model_name, *model_config_name;  // `model` is served with no repository.
  control_mode mode;
  int64_t repository_poll_secs, model_load_thread_count, default_max_batch_size;
  int64_t python_start_timeout_secs;
  bool python_check_outputs, auto_complete, exit_on_error, strict_readiness;
  int64_t cache_bytes;  // 0 turns the response cache off.
  const char *device, *labels;
  bool has_photo_options;
  const struct arguments *arguments;  // flags.h reads the common options from these.

  // Metrics and the log.
  bool allow_gpu_metrics, allow_cpu_metrics, counter_latencies, summary_latencies,
      histogram_latencies;
  double quantiles[MAX_QUANTILES];
  size_t quantile_count;
  int64_t metrics_interval_ms, log_verbose;
  bool log_info, log_warning, log_error;
  const char *log_file, *log_format;
} server_settings;
