find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

function(ingot_add_test name)
  add_executable(${name} ${name}.c ${ARGN})
  target_link_libraries(${name} PRIVATE ingot_internal PkgConfig::CMOCKA)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

ingot_add_microkernels(portable_wide portable_wide -Wno-psabi -O1)
ingot_add_test(test_microkernels checker.c check_products.c check_windows.c check_rows.c
               check_formulas.c check_narrow.c check_pixels.c $<TARGET_OBJECTS:ingot_portable_wide>)
if(TARGET ingot_avxvnni)
  # AVX-VNNI's kernels in the encoding that processors with AVX-512 have for the same instructions.
  ingot_add_microkernels(avxvnni_evex avx2 -mavx2 -mfma -mf16c -mavx512vl -mavx512vnni)
  target_sources(test_microkernels PRIVATE $<TARGET_OBJECTS:ingot_avxvnni_evex>)
endif()
ingot_add_test(test_base)
ingot_add_test(test_dim)
ingot_add_test(test_arm_name)
ingot_add_test(test_tune_search ${PROJECT_SOURCE_DIR}/apps/cli/tune/search.c)
target_include_directories(test_tune_search PRIVATE ${PROJECT_SOURCE_DIR}/apps/cli)
ingot_add_test(test_api sample_model.c)
ingot_add_test(test_trace_api sample_model.c)
ingot_add_test(test_allocation refusals.c sample_model.c)
target_link_options(test_allocation PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=mmap64
                    LINKER:--wrap=strdup,--wrap=open_memstream,--wrap=free,--wrap=fsync,--wrap=unlink)

# Built here so that the linters see it; tests/test_install.py runs it.
add_executable(run_model ${PROJECT_SOURCE_DIR}/examples/run_model.c)
target_link_libraries(run_model PRIVATE ingot)

# Likewise; tests/arm64 builds it for Arm and runs it.
add_executable(run_on_files run_on_files.c)
target_link_libraries(run_on_files PRIVATE ingot)

add_executable(list_operators list_operators.c)
target_link_libraries(list_operators PRIVATE ingot_internal)

# The tests under tests/device run these.
add_executable(device_probe device_probe.c)
target_link_libraries(device_probe PRIVATE ingot_internal)
add_executable(test_accelerator test_accelerator.c)
target_link_libraries(test_accelerator PRIVATE ingot_internal PkgConfig::CMOCKA)

add_executable(real_tensor_libraries real_tensor_libraries.c)
target_link_libraries(real_tensor_libraries PRIVATE ingot_internal)
foreach(library cudnn cublaslt)
  add_library(stand_in_${library} MODULE stand_in_${library}.c)
  target_include_directories(stand_in_${library} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(stand_in_${library} PRIVATE m ${CMAKE_DL_LIBS})
  set_target_properties(stand_in_${library} PROPERTIES C_VISIBILITY_PRESET default)
endforeach()
# Where NVIDIA's headers are installed, our declarations are held against them.
find_path(CUBLASLT_HEADERS cublasLt.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_path(CUDNN_HEADERS cudnn_graph.h HINTS ${CUBLASLT_HEADERS})
if(CUBLASLT_HEADERS AND CUDNN_HEADERS)
  add_library(check_tensor_apis OBJECT check_tensor_apis.c)
  target_include_directories(check_tensor_apis PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(check_tensor_apis SYSTEM PRIVATE ${CUBLASLT_HEADERS} ${CUDNN_HEADERS})
endif()
add_executable(test_improver test_improver.c)
target_link_libraries(test_improver PRIVATE ingot_internal PkgConfig::CMOCKA)

add_library(sample_plugin MODULE sample_plugin.c)
target_include_directories(sample_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)

pkg_check_modules(OPENCL REQUIRED IMPORTED_TARGET OpenCL)
add_library(stand_in_opencl MODULE stand_in_opencl.c check_opencl_api.c)
target_include_directories(stand_in_opencl PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(stand_in_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(stand_in_opencl PRIVATE PkgConfig::OPENCL ${CMAKE_DL_LIBS})
set_target_properties(stand_in_opencl PROPERTIES C_VISIBILITY_PRESET default)

# Sanitizers cannot follow its fibres.
file(GLOB stand_in_cuda_sources CONFIGURE_DEPENDS stand_in_cuda/*.c)
add_library(stand_in_cuda MODULE ${stand_in_cuda_sources})
target_include_directories(stand_in_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(stand_in_cuda PRIVATE WORDS_PATH="${CMAKE_CURRENT_SOURCE_DIR}/stand_in_cuda/words.inc")
target_compile_options(stand_in_cuda PRIVATE -fno-sanitize=all -fcf-protection=none)
target_link_options(stand_in_cuda PRIVATE LINKER:-Bsymbolic)
target_link_libraries(stand_in_cuda PRIVATE m ${CMAKE_DL_LIBS})
set_target_properties(stand_in_cuda PROPERTIES C_VISIBILITY_PRESET default)

if(TARGET ingot_server)
  add_executable(test_pace test_pace.c)
  target_link_libraries(test_pace PRIVATE ingot_server PkgConfig::CMOCKA)
  set_target_properties(test_pace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME test_pace COMMAND test_pace)

  add_executable(simulated_devices ${PROJECT_SOURCE_DIR}/bench/simulated_devices.c)
  target_link_libraries(simulated_devices PRIVATE ingot_server)
endif()
