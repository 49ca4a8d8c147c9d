# ingot-video, which `ingot video` runs. It is a client of libingot's public API. FFmpeg is never
# linked statically: its licence depends on how it was built, and users may replace it.
if(PkgConfig_FOUND)
  pkg_check_modules(VIDEO IMPORTED_TARGET libavformat>=58.76 libavcodec libavutil libswscale
                    libmosquitto)
  pkg_check_modules(AVDEVICE IMPORTED_TARGET libavdevice)
endif()
if(NOT VIDEO_FOUND OR NOT TARGET ingot_commands OR NOT TARGET ingot_JPEG OR NOT TARGET ingot_EVENT_HTTP)
  message(WARNING "`ingot video` is off: it needs FFmpeg 4.4 or later, libevent, libmosquitto, "
                  "libjpeg and json-c. Run `make deps`.")
  return()
endif()
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
# libingot hides its basics, so this has a copy of one that stands alone.
add_executable(ingot_video ${sources} ${PROJECT_SOURCE_DIR}/src/base/cores.c)
set_target_properties(ingot_video PROPERTIES OUTPUT_NAME ingot-video)
target_include_directories(ingot_video PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ingot_video PRIVATE ingot_commands PkgConfig::VIDEO ingot_EVENT_HTTP ingot_EVENT
                                          Threads::Threads)
if(INGOT_SELF_CONTAINED)
  target_sources(ingot_video PRIVATE ${PROJECT_SOURCE_DIR}/packaging/system_certificates.c)
  if(NOT SKBUILD)
    # An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
    set_target_properties(ingot_video PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/ingot")
    target_link_options(ingot_video PRIVATE LINKER:--disable-new-dtags)
  endif()
endif()
if(AVDEVICE_FOUND)
  target_compile_definitions(ingot_video PRIVATE INGOT_HAVE_AVDEVICE)
  target_link_libraries(ingot_video PRIVATE PkgConfig::AVDEVICE)
else()
  message(WARNING "V4L2 cameras are off: libavdevice was not found. Run `make deps`.")
endif()
# The assembler takes the page's files in.
file(GLOB page_files CONFIGURE_DEPENDS outputs/page/*)
set_source_files_properties(
  outputs/page.c
  PROPERTIES OBJECT_DEPENDS "${page_files}"
             COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/outputs/page/")

if(SKBUILD)
  install(TARGETS ingot_video RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS ingot_video RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
endif()
