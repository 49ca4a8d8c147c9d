# ingot-serve, which `ingot serve` runs. It is a client of libingot's public API.
foreach(library JSON_C EVENT NGHTTP2 SSL ZLIB)
  if(NOT TARGET ingot_${library})
    message(WARNING "`ingot serve` is off: it needs json-c, libevent, nghttp2, OpenSSL and zlib, "
                    "and ${library} was not found. Run `make deps`.")
    return()
  endif()
endforeach()
find_package(Threads REQUIRED)

# libingot hides its basics, so the server has a copy of those that stand alone.
set(basics arena.c buffer.c cores.c protobuf.c status.c)
list(TRANSFORM basics PREPEND ${PROJECT_SOURCE_DIR}/src/base/)
add_library(ingot_serve_basics OBJECT ${basics})
target_include_directories(ingot_serve_basics PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
foreach(name code message free)
  target_compile_definitions(ingot_serve_basics PRIVATE ingot_status_${name}=basics_status_${name})
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
# All but main(), so that C tests can link it.
add_library(ingot_server STATIC ${sources} $<TARGET_OBJECTS:ingot_serve_basics>
                                ${PROJECT_SOURCE_DIR}/apps/cli/unicode.c)
target_include_directories(ingot_server PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ingot_server PUBLIC ingot_commands ingot_EVENT ingot_NGHTTP2
                                          ingot_SSL ingot_ZLIB Threads::Threads)
# The assembler takes the page's files in.
file(GLOB page_files CONFIGURE_DEPENDS monitoring/page/*)
set_source_files_properties(
  monitoring/page.c
  PROPERTIES OBJECT_DEPENDS "${page_files}"
             COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/monitoring/page/")
file(GLOB scripts CONFIGURE_DEPENDS python/*.py)
set_source_files_properties(
  python/session.c PROPERTIES OBJECT_DEPENDS "${scripts}"
                              COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/python/")

add_executable(ingot_serve main.c)
set_target_properties(ingot_serve PROPERTIES OUTPUT_NAME ingot-serve)
target_link_libraries(ingot_serve PRIVATE ingot_server)
if(SKBUILD)
  install(TARGETS ingot_serve RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS ingot_serve RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
endif()
