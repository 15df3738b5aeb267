/* The compiler. It keeps nothing between calls, and any number of threads may call it at once.
 *
 * It runs the system's C compiler: `cc`, or the command in the environment variable CC. */
#ifndef TARE_COMPILER_H
#define TARE_COMPILER_H

#include <stddef.h>
#include <stdint.h>

#include "tare/types.h"

#ifdef __cplusplus
extern "C" {
#endif

struct tare_model; /* of tare/tare.h */

/* The values that a named dynamic dim may take, both ends included. */
typedef struct tare_dim_range {
    const char *name;
    int64_t min, max;
} tare_dim_range;

/* An input whose value is compiled in, so that the artifact no longer has it. `data` is dense and row-major. */
typedef struct tare_fixed_input {
    const char *name;
    tare_dtype dtype;
    int32_t rank;
    const int64_t *shape;
    const void *data;
} tare_fixed_input;

/* Zero it and set `size`; zero is every field's default. All that it points to is read only during the call. */
typedef struct tare_compile_options {
    size_t size; /* sizeof(tare_compile_options) */
    const tare_dim_range *dims;
    size_t dim_count;
    const tare_fixed_input *fixed_inputs;
    size_t fixed_input_count;
    const char *target;      /* "native" (the default), "avx512", "avx2", "neon" or "generic" */
    const char *emit_folder; /* is made if missing, and gets the graph after each pass and the generated source */
    tare_ledger *ledger;     /* is charged for the compiler's memory until the call returns */
} tare_compile_options;

/* Writes the artifact, and its weights beside it: "OUT.so" and "OUT.safetensors". A failure leaves earlier files of
 * those names as they were. `options` may be null. */
TARE_API tare_status tare_compile_onnx(const char *onnx_path, const char *artifact_path,
                                       const tare_compile_options *options);

/* Writes the weights of an ONNX file as a safetensors file that `model` accepts. The ONNX file must have the structure
 * of the one that `model` was compiled from; its weights may be named and numbered differently. It runs no C compiler.
 *
 * `options` may be null. If `model` was compiled with fixed inputs, they must be given again. `target` and
 * `emit_folder` play no part. */
TARE_API tare_status tare_extract_weights(const char *onnx_path, const struct tare_model *model,
                                          const char *weights_path, const tare_compile_options *options);

#ifdef __cplusplus
}
#endif

#endif
