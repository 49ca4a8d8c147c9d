# Photos, arrays, samples and labels in files, which the Python package shares.
add_library(
  ingot_pictures STATIC
  array.c
  console.c
  dataset.c
  dataset_classes.c
  dataset_coco.c
  dataset_yolo.c
  draw.c
  evaluation.c
  exif.c
  file_limit.c
  file_list.c
  files.c
  font.c
  json_cursor.c
  npy.c
  npz.c
  paint.c
  picture.c
  sample_files.c
  text_file.c
  unicode.c)
target_include_directories(ingot_pictures INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ingot_pictures PUBLIC ingot_static m)
foreach(format JPEG PNG)
  string(TOLOWER ${format} name)
  if(TARGET ingot_${format})
    target_sources(ingot_pictures PRIVATE picture_${name}.c)
    target_compile_definitions(ingot_pictures PUBLIC INGOT_HAVE_${format})
    target_link_libraries(ingot_pictures PRIVATE ingot_${format})
  else()
    message(WARNING "${format} photos are off: lib${name} was not found. Run `make deps`.")
  endif()
endforeach()
if(TARGET ingot_ZLIB)
  target_compile_definitions(ingot_pictures PRIVATE INGOT_HAVE_ZLIB)
  target_link_libraries(ingot_pictures PRIVATE ingot_ZLIB)
else()
  message(WARNING ".npz files are off: zlib was not found. Run `make deps`.")
endif()

if(NOT INGOT_BUILD_CLI)
  return()
elseif(NOT TARGET ingot_JSON_C)
  message(WARNING "The ingot program is off: it needs json-c and pkg-config. Run `make deps`.")
  return()
endif()

# All but main(), so that the server can share the common options.
add_library(
  ingot_commands STATIC
  arguments.c
  bench_inputs.c
  build_calibrated.c
  command_build.c
  command_convert.c
  command_eval.c
  command_export.c
  command_run.c
  csv.c
  inputs.c
  json_text.c
  keep_rules.c
  model.c
  photo_options.c
  photo_run.c
  plugins.c
  python/decoder_proxy.c
  python/operator_proxy.c
  python/package.c
  python/python_plugin.c
  report.c
  run_photos.c
  tensors.c
  trace_window.c
  trial.c
  usage/choices.c
  usage/completion.c
  usage/edit_distance.c
  usage/manual.c
  usage/queries.c
  usage/spelling.c)
target_link_libraries(ingot_commands PUBLIC ingot_pictures ingot_JSON_C PRIVATE ingot_python_child)
set_source_files_properties(
  python/python_plugin.c PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/python/plugin_main.py
                                    COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/python/")

file(GLOB_RECURSE tools CONFIGURE_DEPENDS batch/*.c help/*.c machine/*.c pages/*.c profile/*.c tune/*.c vendors/*.c)
add_executable(ingot_cli main.c command_bench.c command_compare.c command_inspect.c ${tools})
# The assembler takes the pages' files in.
file(GLOB page_sources CONFIGURE_DEPENDS pages/*.c)
file(GLOB page_files CONFIGURE_DEPENDS pages/page/* ../serve/monitoring/page/*)
set_source_files_properties(
  ${page_sources} PROPERTIES OBJECT_DEPENDS "${page_files}"
                             COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/pages/page/")
set_target_properties(ingot_cli PROPERTIES OUTPUT_NAME ingot)
target_link_libraries(ingot_cli PRIVATE ingot_commands)

if(SKBUILD)
  install(TARGETS ingot_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS ingot_cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
endif()
