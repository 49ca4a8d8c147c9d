// The commands that are part of the ingot program.
#pragma once

#include "arguments.h"

extern const command build_command, run_command, batch_command, bench_command, inspect_command,
    export_command, convert_command, compare_command, eval_command, profile_command, tune_command,
    devices_command, doctor_command, trtexec_command, atc_command, msame_command,
    completion_command, manual_command;
