/* Values as C source: exact, and the same in every locale. Results are in `arena`. */
#ifndef TARE_EMIT_LITERAL_H
#define TARE_EMIT_LITERAL_H

#include "ir/graph.h"

/* Quoted. The only way by which a name from a model reaches the source. */
const char *tare_c_string(tare_arena *arena, const char *text);

const char *tare_c_integer(tare_arena *arena, int64_t value);
const char *tare_c_scalar(tare_arena *arena, tare_dtype dtype, tare_scalar value);

/* The type of an element in memory, and that of its value in a register. */
const char *tare_c_stored_type(tare_dtype dtype);
const char *tare_c_value_type(tare_dtype dtype);

/* The size in bytes of a value with constant shape, as a constant expression. A packed one asks its kernel. */
const char *tare_c_bytes(tare_arena *arena, tare_value x);

#endif
