# Python in a child process, for the server's model.py and for plug-ins.
add_library(ingot_python_child STATIC interpreter.c python_channel.c python_child.c)
target_include_directories(ingot_python_child PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/apps/common)
target_link_libraries(ingot_python_child PUBLIC ingot_static ingot_JSON_C)
# The assembler takes the Python half in.
file(GLOB scripts CONFIGURE_DEPENDS *.py)
set_source_files_properties(
  python_child.c PROPERTIES OBJECT_DEPENDS "${scripts}"
                            COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/")
