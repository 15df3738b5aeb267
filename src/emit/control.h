/* Guards, and the steps that give inner symbols their values. */
#ifndef TARE_EMIT_CONTROL_H
#define TARE_EMIT_CONTROL_H

#include "emit/tables.h"

/* The guards that are checked when inner symbol `owner` gets a value, or at the start of a call if that is -1. */
tare_rows tare_guard_rows(const tare_graph *graph, tare_dim_table *table, int owner);

/* Returns the name of an array of one tare_abi_control. */
const char *tare_emit_control(tare_emitter *e, const tare_graph *graph, const tare_control *control,
                              tare_dim_table *table);

#endif
