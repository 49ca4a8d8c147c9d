// What is wrong with the machine as a whole: its limits, and the environment.
#include "rules.h"

const rule machine_rules[] = {
    {"cpu-setting",
     WARNING,
     {{"cpu.error", HOLDS}},
     "the CPU cannot be used: {cpu.error}",
     "run `unset INGOT_CPU_ISA`"},
    {"instruction-set-capped",
     WARNING,
     {{"cpu.instruction_set", IS_NOT, "{system.best_instruction_set}"}},
     "INGOT_CPU_ISA holds the CPU to {cpu.instruction_set}, though it has "
     "{system.best_instruction_set}",
     "run `unset INGOT_CPU_ISA`"},
    {"quota-below-one-core",
     WARNING,
     {{"cpu.quota_cores", UNDER, "1"}},
     "the cgroup's quota is {cpu.quota_cores} cores, so the kernel will stall even one thread",
     "raise it to a whole number of cores (`docker run --cpus 1`, or `limits.cpu` in Kubernetes)"},
    {"quota-below-threads",
     WARNING,
     {{"system.threads", OVER, "{cpu.quota_cores}"}, {"system.threads", OVER, "1"}},
     "the cgroup's quota is {cpu.quota_cores} cores and the thread count is {system.threads}, so "
     "the kernel will stall runs",
     "use `--threads {system.threads_within_quota}`, or raise the quota to a whole number of cores "
     "(`docker run --cpus {system.threads}`, or `limits.cpu` in Kubernetes)"},
    {"quota-below-openmp",
     WARNING,
     {{"system.openmp_threads", OVER, "{cpu.quota_cores}"}, {"system.openmp_threads", OVER, "1"}},
     "the cgroup's quota is {cpu.quota_cores} cores and OMP_NUM_THREADS is "
     "{system.openmp_threads}, so NumPy or PyTorch beside Ingot will use it up",
     "run `export OMP_NUM_THREADS={system.threads_within_quota}`"},
    {"quota-below-cores",
     NOTE,
     {{"system.cores", OVER, "{cpu.quota_cores}"}, {"system.openmp_threads", LACKS}},
     "the cgroup's quota is {cpu.quota_cores} of {system.cores} cores; Ingot's default thread "
     "count obeys it, but other libraries start a thread for each core",
     "run `export OMP_NUM_THREADS={system.threads_within_quota}`, or raise the quota (`docker run "
     "--cpus`)"},
    {"threads-over-cores",
     WARNING,
     {{"system.threads", OVER, "{system.cores}"}},
     "the thread count is {system.threads}, and this process may use {system.cores} cores",
     "leave --threads out"},
    {"cpu-was-throttled",
     NOTE,
     {{"system.cpu_throttle_count", HOLDS}},
     "heat has throttled the CPU {system.cpu_throttle_count} times since it started",
     "if `ingot devices --watch` shows it hot under load, check its cooling"},
    // Docker and Kubernetes give 64 MiB, which thirteen 640x640 pictures in float32 fill.
    {"small-shm",
     WARNING,
     {{"system.shm_bytes", UNDER, "134217728"}, {"system.shm_bytes", HOLDS}},
     "/dev/shm has only {system.shm_bytes}, and a client that passes the server more through "
     "shared memory dies of a bus error",
     "start the container with `--shm-size 1g`; in Kubernetes, mount an emptyDir with `medium: "
     "Memory` there; on a host, run `sudo mount -o remount,size=1G /dev/shm`"},

    {"visible-devices-cut-short",
     WARNING,
     {{"cuda.device_count", HOLDS}, {"system.cards_named", OVER, "{cuda.device_count}"}},
     "CUDA_VISIBLE_DEVICES is '{environment.CUDA_VISIBLE_DEVICES}', but CUDA stops at the first "
     "that does not exist, and sees {cuda.device_count}",
     "list only numbers or UUIDs that `nvidia-smi -L` gives; in a container they count from 0"},
    {"unlike-cards",
     WARNING,
     {{"cuda.unlike_cards", HOLDS}, {"system.cards_in_bus_order", LACKS}},
     "{cuda.unlike_cards}; CUDA numbers the fastest first, and nvidia-smi by the bus, so a number "
     "may mean another card in each",
     "run `export CUDA_DEVICE_ORDER=PCI_BUS_ID`, and tune an engine for each kind of card with "
     "`ingot build --device cuda:N`"},
    {"unlike-cards-in-order",
     NOTE,
     {{"cuda.unlike_cards", HOLDS}, {"system.cards_in_bus_order", HOLDS}},
     "{cuda.unlike_cards}, so an engine that is tuned for one is not for the other",
     "build one for each kind with `ingot build --device cuda:N`"},
    {"launches-block",
     WARNING,
     {{"cuda.device_count", HOLDS}, {"environment.CUDA_LAUNCH_BLOCKING", IS, "1"}},
     "CUDA_LAUNCH_BLOCKING is 1, so the host waits for every kernel",
     "run `unset CUDA_LAUNCH_BLOCKING`"},
    {"cuda-library-does-not-answer",
     WARNING,
     {{"cuda.device_count", HOLDS}, {"cuda.ending", HOLDS}},
     "opening cuDNN and cuBLASLt {cuda.error}",
     "run `pip install --force-reinstall {cuda.wheels}`; `INGOT_LOG=debug` names each "
     "library as it is opened"},
    {"opencl-does-not-answer",
     WARNING,
     {{"opencl.ending", HOLDS}},
     "an OpenCL driver {opencl.error}",
     "move the files out of /etc/OpenCL/vendors one by one to find it, and update or remove it"},
    {0},
};
