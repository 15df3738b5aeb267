/* Prints programs as the C source of an artifact. It makes no decisions, and the same input gives the same bytes. */
#ifndef TARE_EMIT_EMIT_H
#define TARE_EMIT_EMIT_H

#include "lower/program.h"

typedef struct tare_emit_slot {
    tare_value value;
    tare_int_list weights;
    const tare_program *fold; /* null if the slot is its one weight */
} tare_emit_slot;

typedef struct tare_emit_model {
    const char *target, *structure;
    const char *interface;      /* null for "" */
    const char *constants_file; /* where the assembler will find the bytes of `constants` */
    const tare_program *run;
    const tare_emit_slot *slots;
    int slot_count;
} tare_emit_model;

void tare_emit_c(const tare_emit_model *model, tare_text *source, tare_text *constants);

#endif
