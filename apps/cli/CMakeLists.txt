find_package(PkgConfig)
if(PkgConfig_FOUND)
  pkg_check_modules(JSON_C IMPORTED_TARGET json-c)
  pkg_check_modules(JPEG IMPORTED_TARGET libjpeg)
  pkg_check_modules(PNG IMPORTED_TARGET libpng>=1.6.31)
endif()
if(NOT JSON_C_FOUND)
  message(WARNING "The ingot program is off: it needs json-c and pkg-config. Run `make deps`.")
  return()
endif()

add_executable(
  ingot_cli
  arguments.c
  bench_inputs.c
  command_bench.c
  command_build.c
  command_export.c
  command_inspect.c
  command_run.c
  console.c
  draw.c
  exif.c
  files.c
  font.c
  inputs.c
  json_text.c
  main.c
  model.c
  npy.c
  photo_options.c
  picture.c
  report.c
  run_photos.c
  tensors.c)
set_target_properties(ingot_cli PROPERTIES OUTPUT_NAME ingot)
target_link_libraries(ingot_cli PRIVATE ingot_static PkgConfig::JSON_C m)

foreach(format JPEG PNG)
  string(TOLOWER ${format} name)
  if(${format}_FOUND)
    target_sources(ingot_cli PRIVATE picture_${name}.c)
    target_compile_definitions(ingot_cli PRIVATE INGOT_HAVE_${format})
    target_link_libraries(ingot_cli PRIVATE PkgConfig::${format})
  else()
    message(WARNING "${format} photos are off: lib${name} was not found. Run `make deps`.")
  endif()
endforeach()

if(SKBUILD)
  install(TARGETS ingot_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS ingot_cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
endif()
