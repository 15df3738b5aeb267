# The targets, and all that the compiler carries inside it so that it needs no installed files: the headers that
# generated code includes, the kernels' sources, and the kernels prebuilt for each target of the host's architecture.
#
# Sets TARE_EMBEDDED_SOURCE (a C file that defines what src/driver/embedded.h declares), TARE_HOST_TARGETS,
# TARE_KERNEL_FLAGS and TARE_KERNEL_FLAGS_<target>.

set(TARE_KERNEL_FLAGS -std=c11 -O2 -ffp-contract=fast -fno-math-errno -fPIC -fvisibility=hidden -ffunction-sections)

string(REGEX REPLACE "^(amd64|AMD64)$" x86_64 tare_host_architecture "${CMAKE_SYSTEM_PROCESSOR}")
string(REGEX REPLACE "^arm64$" aarch64 tare_host_architecture "${tare_host_architecture}")

set(tare_embed_folder "${PROJECT_BINARY_DIR}/embedded")
set(TARE_EMBEDDED_SOURCE "${tare_embed_folder}/embedded.c")
file(GLOB tare_kernel_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/kernels/*.c")
file(GLOB tare_kernel_headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/kernels/*.h")
set(tare_abi_header "${PROJECT_SOURCE_DIR}/include/tare/abi.h")

# Includes a file's bytes in the generated source. Sets `tare_embedded_file` to its initializer.
macro(tare_embed_file name path)
  string(MAKE_C_IDENTIFIER "tare_embedded_${name}" symbol)
  string(APPEND tare_embedded_bytes "TARE_EMBED(${symbol}, \"${path}\");\n")
  list(APPEND tare_embedded_paths "${path}")
  set(tare_embedded_file "{\"${name}\", ${symbol}, ${symbol}_end}")
endmacro()

# These are custom commands, and not a library, so that the flags of this build (sanitizers, coverage, link-time
# optimisation) never reach a user's artifact.
function(tare_prebuild_kernels target archive)
  separate_arguments(compiler_arguments UNIX_COMMAND "${CMAKE_C_COMPILER_ARG1}")
  file(MAKE_DIRECTORY "${tare_embed_folder}/${target}")
  set(objects)
  foreach(source IN LISTS tare_kernel_sources)
    get_filename_component(name "${source}" NAME_WE)
    set(object "${tare_embed_folder}/${target}/${name}.o")
    add_custom_command(
      OUTPUT "${object}"
      COMMAND ${CMAKE_C_COMPILER_LAUNCHER} "${CMAKE_C_COMPILER}" ${compiler_arguments} ${TARE_KERNEL_FLAGS}
              ${TARE_KERNEL_FLAGS_${target}} -Iinclude -Isrc -c "src/kernels/${name}.c" -o "${object}"
      DEPENDS "${source}" ${tare_kernel_headers} "${tare_abi_header}"
      WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
      COMMENT "Building kernels/${name}.c for ${target}"
      VERBATIM)
    list(APPEND objects "${object}")
  endforeach()
  add_custom_command(
    OUTPUT "${archive}"
    COMMAND "${CMAKE_COMMAND}" -E rm -f "${archive}"
    COMMAND "${CMAKE_AR}" rcsD "${archive}" ${objects}
    DEPENDS ${objects}
    COMMENT "Archiving the kernels for ${target}"
    VERBATIM)
endfunction()

# An empty architecture stands for any. The remaining arguments are the target's flags.
macro(tare_add_target target architecture)
  set(TARE_KERNEL_FLAGS_${target} ${ARGN})
  set(tare_embedded_file "{0}")
  if("${architecture}" STREQUAL "" OR "${architecture}" STREQUAL tare_host_architecture)
    list(APPEND TARE_HOST_TARGETS ${target})
    tare_prebuild_kernels(${target} "${tare_embed_folder}/${target}.a")
    tare_embed_file(${target}.a "${tare_embed_folder}/${target}.a")
  endif()
  string(JOIN " " flags ${TARE_KERNEL_FLAGS} ${ARGN})
  string(APPEND tare_embedded_targets "    {\"${target}\", \"${architecture}\", \"${flags}\", ${tare_embedded_file}},\n")
endmacro()

# The best comes first: `native` is the first that the CPU can run.
tare_add_target(avx512 x86_64 -DTARE_TARGET_AVX512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx2 -mfma)
tare_add_target(avx2 x86_64 -DTARE_TARGET_AVX2 -mavx2 -mfma)
tare_add_target(neon aarch64 -DTARE_TARGET_NEON)
tare_add_target(generic "" -DTARE_TARGET_GENERIC)

foreach(path IN LISTS tare_abi_header tare_kernel_headers tare_kernel_sources)
  string(REGEX MATCH "[^/]+/[^/]+$" name "${path}")
  tare_embed_file("${name}" "${path}")
  string(APPEND tare_embedded_sources "    ${tare_embedded_file},\n")
endforeach()

configure_file("${CMAKE_CURRENT_LIST_DIR}/embedded.c.in" "${TARE_EMBEDDED_SOURCE}" @ONLY)
set_source_files_properties("${TARE_EMBEDDED_SOURCE}" PROPERTIES OBJECT_DEPENDS "${tare_embedded_paths}")
