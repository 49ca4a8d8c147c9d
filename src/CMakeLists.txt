find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/backends/cpu/kernels/")

# GPU kernels are compiled on the user's machine, so the library holds their text.
file(GLOB_RECURSE gpu_texts CONFIGURE_DEPENDS backends/gpu/*.gpu backends/gpu/*_arguments.h)
add_custom_command(
  OUTPUT gpu_texts.c
  COMMAND ${CMAKE_COMMAND} "-DINPUTS=${gpu_texts}" -DOUTPUT=gpu_texts.c -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${gpu_texts} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  VERBATIM)
add_library(ingot_core OBJECT ${sources} gpu_texts.c)
target_include_directories(ingot_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(ingot_core PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
set(objects $<TARGET_OBJECTS:ingot_core>)

# The microkernels have one source, which is compiled once for each instruction set. An extension of
# a set has only its own dot products.
function(ingot_add_microkernels name isa)
  set(folder ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels)
  if(name STREQUAL isa)
    file(GLOB kernel_sources CONFIGURE_DEPENDS ${folder}/*.c)
  else()
    set(kernel_sources ${folder}/dot_products.c ${folder}/table.c)
  endif()
  string(TOUPPER ${isa} upper)
  add_library(ingot_${name} OBJECT ${kernel_sources})
  target_include_directories(ingot_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(ingot_${name} PRIVATE ISA_${upper} EXTENSION=${name})
  target_compile_options(ingot_${name} PRIVATE ${ARGN})
  set(objects ${objects} $<TARGET_OBJECTS:ingot_${name}> PARENT_SCOPE)
endfunction()

ingot_add_microkernels(portable portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(avx2 -mavx2 -mfma -mf16c -mtune=haswell)
  set(avx512 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma -mf16c -mprfchw -mtune=skylake-avx512)
  ingot_add_microkernels(avx2 avx2 ${avx2})
  ingot_add_microkernels(avxvnni avx2 ${avx2} -mavxvnni)
  ingot_add_microkernels(avx512 avx512 ${avx512})
  ingot_add_microkernels(avx512vnni avx512 ${avx512} -mavx512vnni)
  ingot_add_microkernels(avx512bf16 avx512 ${avx512} -mavx512vnni -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # GCC's first scheduling pass moves loads so far ahead that a tile's sums are spilled.
  set(neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  ingot_add_microkernels(neon neon ${neon})
  ingot_add_microkernels(neondot neon ${neon} -march=armv8.2-a+dotprod)
endif()

# The tests reach inside through this one.
add_library(ingot_internal STATIC ${objects})
target_include_directories(ingot_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ingot_internal INTERFACE m Threads::Threads ${CMAKE_DL_LIBS})

# The static library is one object with only ingot_* left global, so that names such as `fail`
# cannot collide with a program's own.
set(merged ${CMAKE_CURRENT_BINARY_DIR}/ingot.o)
add_custom_command(
  OUTPUT ${merged}
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:ingot_internal> -o ${merged}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged}
  DEPENDS ingot_internal
  VERBATIM)
add_library(ingot_static STATIC ${merged})
add_library(ingot SHARED ${objects})
set_target_properties(ingot PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(ingot_static PROPERTIES OUTPUT_NAME ingot LINKER_LANGUAGE C)
# Worker threads outlive any engine, so their code must never be unloaded.
target_link_options(ingot PRIVATE LINKER:-z,nodelete)
foreach(library ingot ingot_static)
  target_include_directories(${library} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
