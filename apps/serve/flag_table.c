#include "flag_table.h"

#include "settings.h"

#define TEXT(member) FLAG_TEXT, offsetof(server_settings, member)
#define LIST(member) FLAG_LIST, offsetof(server_settings, member)
#define BOOL(member) FLAG_BOOL, offsetof(server_settings, member)
#define NUMBER(member, low, high) FLAG_NUMBER, offsetof(server_settings, member), low, high
#define BYTES(member) NUMBER(member, 1, INT64_C(1) << 48)
#define IDLE(name, reason) \
  { {name, "V", reason}, FLAG_IDLE }

enum { DAY = 86400 };

static const char no_code[] = "back ends, agents and caches are built in";
static const char no_pools[] = "each context takes what it needs, up to --memory-limit";
static const char no_pings[] = "--client-timeout-secs ends silent connections";
static const char no_tuning[] = "the server sizes this by itself";
static const char no_cloud[] = "only the KServe v2 protocol is served";
static const char no_headers[] = "a model is given its inputs alone";
static const char no_trace[] = "--trace FILE records requests and layers for Perfetto";
static const char no_limiter[] = "instance counts bound how many batches run at once";
static const char no_sharing[] = "one server holds a port";

// clang-format off
const server_flag_group server_flags[SERVER_FLAG_GROUPS] = {
  {"Models", {
    {{"model-repository", "DIR", "a folder of models; once for each"}, LIST(repositories)},
    {{"model-store", "DIR", "the same"}, LIST(repositories)},
    {{"model-repo", "DIR", "the same"}, LIST(repositories)},
    {{"model-name", "NAME", "what clients call MODEL (default: its file's name, less the suffix)"},
     TEXT(model_name)},
    {{"model-control-mode", "MODE", "none (default), poll or explicit: load all at the start, "
      "also follow changes, or let clients load and unload"}, FLAG_SPECIAL},
    {{"load-model", "NAME", "in explicit mode, a model to load at the start, or * for all"},
     LIST(load_models)},
    {{"repository-poll-secs", "N", "default: 15"}, NUMBER(repository_poll_secs, 1, DAY)},
    {{"disable-auto-complete-config", NULL, "each configuration must list its inputs and outputs"},
     FLAG_SPECIAL},
    {{"strict-model-config", "BOOL", "the same, if true"}, FLAG_SPECIAL},
    {{"model-config-name", "NAME", "read configs/NAME.pbtxt where a model has it"},
     TEXT(model_config_name)},
    {{"model-load-thread-count", "N", "default: 4"}, NUMBER(model_load_thread_count, 1, 64)},
    {{"python-start-timeout-secs", "N", "how long a model.py may take to start (default: 600); "
      "INGOT_PYTHON names its interpreter"}, NUMBER(python_start_timeout_secs, 1, DAY)},
    {{"python-check-outputs", "BOOL", "whether a model.py's outputs must have the configuration's "
      "types and dims (default: true)"}, BOOL(python_check_outputs)},
    {{"backend-config", "KEY=VALUE", "default-max-batch-size=N is auto-completion's (default: 4)"},
     FLAG_SPECIAL},
    {{"cache-config", "local,size=N", "a response cache of N bytes"}, FLAG_SPECIAL},
    {{"response-cache-byte-size", "N", "the same"}, NUMBER(cache_bytes, 0, INT64_C(1) << 48)},
    {{"exit-on-error", "BOOL", "whether a model that fails stops the start (default: true)"},
     BOOL(exit_on_error)},
    {{"strict-readiness", "BOOL", "whether the server is ready only if every model is (default: "
      "true)"}, BOOL(strict_readiness)},
    {{"check", NULL, "validate the configurations, and exit; --json prints them"}, FLAG_SPECIAL},
    {{"check-models", NULL, "load and warm up the models, and exit"}, FLAG_SPECIAL}}},
  {"Network (port 0 takes any that is free)", {
    {{"address", "ADDRESS", "where all three ports listen (default: loopback); 0.0.0.0 is every "
      "interface"}, FLAG_SPECIAL},
    {{"http-address", "ADDRESS", "where HTTP listens"}, TEXT(http.address)},
    {{"grpc-address", "ADDRESS", "where gRPC listens"}, TEXT(grpc.address)},
    {{"metrics-address", "ADDRESS", "where the metrics are (default: as HTTP)"},
     TEXT(metrics.address)},
    {{"http-port", "PORT", "default: 8000"}, NUMBER(http.port, 0, 65535)},
    {{"grpc-port", "PORT", "default: 8001"}, NUMBER(grpc.port, 0, 65535)},
    {{"metrics-port", "PORT", "default: 8002"}, NUMBER(metrics.port, 0, 65535)},
    {{"allow-http", "BOOL", "default: true"}, BOOL(http.allow)},
    {{"allow-grpc", "BOOL", "default: true"}, BOOL(grpc.allow)},
    {{"allow-metrics", "BOOL", "default: true"}, BOOL(metrics.allow)},
    {{"http-thread-count", "N", "threads for the network (default: by the cores)"},
     NUMBER(http_thread_count, 0, 1024)},
    {{"http-max-input-size", "SIZE", "the largest body (default: 64M)"}, BYTES(http_max_input_size)},
    {{"grpc-max-message-size", "SIZE", "default: a byte under 2G"},
     NUMBER(grpc_max_message_size, 1, INT32_MAX)},
    {{"max-buffered-bytes", "SIZE", "of all requests together (default: 1G)"},
     BYTES(max_buffered_bytes)},
    {{"max-connections", "N", "default: 4096"}, NUMBER(max_connections, 1, 1 << 20)},
    {{"client-timeout-secs", "N", "how long a client may stall (default: 30)"},
     NUMBER(client_timeout_secs, 1, DAY)},
    {{"drain-secs", "N",
      "how long to go on serving after SIGTERM while not ready, for a load balancer (default: 0)"},
     NUMBER(drain_secs, 0, DAY)},
    {{"exit-timeout-secs", "N", "how long requests may take after SIGTERM (default: 30)"},
     NUMBER(exit_timeout_secs, 0, DAY)}}},
  {"Access", {
    {{"api-key-file", "FILE", "keys that clients must send, one a line; INGOT_API_KEY gives one"},
     TEXT(api_key_file)},
    {{"tls-cert", "FILE", "serve all ports over TLS with this certificate chain"}, TEXT(tls_cert)},
    {{"tls-key", "FILE", "its private key"}, TEXT(tls_key)},
    {{"tls-client-ca", "FILE", "require clients' certificates, signed by these"},
     TEXT(tls_client_ca)},
    {{"grpc-use-ssl", "BOOL", "TLS for gRPC alone"}, BOOL(grpc_use_ssl)},
    {{"grpc-use-ssl-mutual", "BOOL", "with clients' certificates"}, BOOL(grpc_use_ssl_mutual)},
    {{"grpc-server-cert", "FILE", "its certificate chain"}, TEXT(grpc_server_cert)},
    {{"grpc-server-key", "FILE", "its private key"}, TEXT(grpc_server_key)},
    {{"grpc-root-cert", "FILE", "what signs the clients' certificates"}, TEXT(grpc_root_cert)},
    {{"http-restricted-api", "APIS:KEY=VALUE", "these calls need that header"},
     LIST(http_restricted_api)},
    {{"grpc-restricted-protocol", "APIS:KEY=VALUE", "likewise"}, LIST(grpc_restricted_protocol)},
    {{"allow-host", "NAME", "another name by which clients may call the server"}, LIST(allow_host)},
    {{"allow-origin", "ORIGIN", "a web site whose pages may call it"}, LIST(allow_origin)},
    {{"allow-client-shm", "BOOL", "let clients register shared memory (default: false)"},
     BOOL(allow_client_shm)}}},
  {"Metrics and the log", {
    {{"allow-gpu-metrics", "BOOL", "default: true"}, BOOL(allow_gpu_metrics)},
    {{"allow-cpu-metrics", "BOOL", "default: true"}, BOOL(allow_cpu_metrics)},
    {{"metrics-interval-ms", "N", "how long those two are kept (default: 2000)"},
     NUMBER(metrics_interval_ms, 1, DAY * INT64_C(1000))},
    {{"metrics-config", "KEY=VALUE", "counter_latencies, summary_latencies, histogram_latencies or "
      "summary_quantiles"}, FLAG_SPECIAL},
    {{"log-verbose", "LEVEL", "details are logged if it is true, or 1 or more (default: 0)"}, FLAG_SPECIAL},
    {{"log-info", "BOOL", "default: true"}, BOOL(log_info)},
    {{"log-warning", "BOOL", "default: true"}, BOOL(log_warning)},
    {{"log-error", "BOOL", "default: true"}, BOOL(log_error)},
    {{"log-file", "FILE", "append the log here, in place of stderr"}, TEXT(log_file)},
    {{"log-format", "FORMAT", "default or ISO8601"}, TEXT(log_format)}}},
  {"tritonserver's flags that are accepted, and have no meaning here", {
    IDLE("id", "the server is always called ingot"),
    IDLE("backend-directory", no_code),
    IDLE("repoagent-directory", no_code),
    IDLE("cache-directory", no_code),
    IDLE("pinned-memory-pool-byte-size", no_pools),
    IDLE("cuda-memory-pool-byte-size", no_pools),
    IDLE("cuda-virtual-address-size", no_pools),
    IDLE("model-load-gpu-limit", no_pools),
    IDLE("min-supported-compute-capability", "--device chooses the cards"),
    IDLE("enable-peer-access", "tensors pass between cards through the host"),
    IDLE("buffer-manager-thread-count", no_tuning),
    IDLE("grpc-infer-thread-count", no_tuning),
    IDLE("grpc-infer-allocation-pool-size", no_tuning),
    IDLE("grpc-max-response-pool-size", no_tuning),
    IDLE("grpc-infer-response-compression-level", "gRPC responses are not compressed"),
    IDLE("grpc-keepalive-time", no_pings),
    IDLE("grpc-keepalive-timeout", no_pings),
    IDLE("grpc-keepalive-permit-without-calls", no_pings),
    IDLE("grpc-http2-max-pings-without-data", no_pings),
    IDLE("grpc-http2-min-recv-ping-interval-without-data", no_pings),
    IDLE("grpc-http2-max-ping-strikes", no_pings),
    IDLE("grpc-max-connection-age", no_pings),
    IDLE("grpc-max-connection-age-grace", no_pings),
    IDLE("reuse-http-port", no_sharing),
    IDLE("reuse-grpc-port", no_sharing),
    IDLE("http-header-forward-pattern", no_headers),
    IDLE("grpc-header-forward-pattern", no_headers),
    IDLE("allow-sagemaker", no_cloud),
    IDLE("allow-vertex-ai", no_cloud),
    IDLE("model-namespacing", "a name is unique across all repositories"),
    IDLE("model-load-retry-count", "a model is tried again when its files change, or on request"),
    IDLE("host-policy", "all models share one pool of threads, which taskset or numactl can pin"),
    IDLE("rate-limit", no_limiter),
    IDLE("rate-limit-resource", no_limiter),
    IDLE("trace-config", no_trace),
    IDLE("trace-file", no_trace),
    IDLE("trace-level", no_trace),
    IDLE("trace-rate", no_trace),
    IDLE("trace-count", no_trace),
    IDLE("trace-log-frequency", no_trace)}}};
// clang-format on
