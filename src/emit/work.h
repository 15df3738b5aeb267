/* What a profile says of a step: its arithmetic, its bytes and its shapes. */
#ifndef TARE_EMIT_WORK_H
#define TARE_EMIT_WORK_H

#include "emit/tables.h"

/* The initializer of a tare_abi_work. It lives in the emitter's scratch. */
const char *tare_emit_work(tare_emitter *e, const tare_program *program, const tare_step *step, const char *function,
                           tare_dim_table *table);

#endif
