# A cross compiler comes with libc alone, so cmocka.h here stands in for the library.
set(c_tests ${PROJECT_SOURCE_DIR}/tests/c)
file(GLOB checks CONFIGURE_DEPENDS ${c_tests}/check_*.c)
list(FILTER checks EXCLUDE REGEX "_apis?\\.c$")
add_executable(test_microkernels ${c_tests}/test_microkernels.c ${c_tests}/checker.c ${checks})
target_include_directories(test_microkernels PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_microkernels PRIVATE WITHOUT_PORTABLE_WIDE)
target_link_libraries(test_microkernels PRIVATE ingot_internal)

add_executable(run_on_files ${c_tests}/run_on_files.c)
target_link_libraries(run_on_files PRIVATE ingot_internal)

add_executable(fma_peak ${PROJECT_SOURCE_DIR}/bench/fma_peak.c)
target_compile_options(fma_peak PRIVATE -U_GNU_SOURCE)

add_custom_target(arm64_tests DEPENDS test_microkernels run_on_files fma_peak)
