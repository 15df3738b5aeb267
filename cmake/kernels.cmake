# The kernels: a static archive tare_kernels_TARGET for each of TARE_KERNEL_TARGETS, the targets of this architecture.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set(TARE_KERNEL_TARGETS avx2 avx512 generic)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(TARE_KERNEL_TARGETS neon generic)
else()
    set(TARE_KERNEL_TARGETS generic)
endif()

# Generated code is compiled with the same flags.
set(TARE_KERNEL_FLAGS -std=c11 -O2 -ffp-contract=fast -fno-math-errno -fPIC -fvisibility=hidden -ffunction-sections)
set(TARE_KERNEL_FLAGS_avx2 -DTARE_TARGET_AVX2 -mavx2 -mfma)
set(TARE_KERNEL_FLAGS_avx512 -DTARE_TARGET_AVX512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx2 -mfma)
set(TARE_KERNEL_FLAGS_neon -DTARE_TARGET_NEON)
set(TARE_KERNEL_FLAGS_generic -DTARE_TARGET_GENERIC)

file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/*.c)

function(tare_add_kernels name target)
    add_library(${name} STATIC ${kernel_sources})
    target_compile_options(${name} PUBLIC ${TARE_KERNEL_FLAGS} ${TARE_KERNEL_FLAGS_${target}})
    target_link_libraries(${name} PRIVATE tare_language INTERFACE m)
endfunction()

foreach(target IN LISTS TARE_KERNEL_TARGETS)
    tare_add_kernels(tare_kernels_${target} ${target})
    # These archives are linked into artifacts by whatever cc the user has, so the build type must not change them.
    target_compile_options(tare_kernels_${target} PRIVATE -g0 -fno-lto -fno-sanitize=all)
endforeach()
