# Writes OUTPUT, a C file in which each of the files INPUTS is the string `gpu_text_NAME`.
set(code "")
foreach(path ${INPUTS})
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND code "const char gpu_text_${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${code}")
