/* Fitting a program into less workspace, by dropping buffers and repeating the steps that wrote them. */
#ifndef TARE_LOWER_RECOMPUTE_H
#define TARE_LOWER_RECOMPUTE_H

#include "lower/program.h"

/* The same results, bit for bit, with at most `budget` bytes of workspace buffers for any dims in range. Raises, with
 * the smallest budget that would do, if there is no such schedule. */
const tare_program *tare_fit_to_budget(const tare_program *program, int64_t budget);

/* ---- Between recompute.c and replay.c ---- */

/* A step, as far as memory goes. The lists have the buffers that can be dropped, each once. */
typedef struct tare_task {
    tare_int_list reads, writes;
    double cost;
} tare_task;

typedef struct tare_tensor_life {
    double bytes;
    tare_int_list writers, readers; /* in order. It has no writers if it cannot be dropped. */
} tare_tensor_life;

typedef struct tare_workload {
    tare_arena *arena;
    int step_count, buffer_count;
    tare_task *tasks;
    tare_tensor_life *buffers;
} tare_workload;

/* One run of a step. It has a home for each of its task's reads, and then for each of its writes. */
typedef struct tare_turn {
    int step;
    bool repeats;
    int first_home;
} tare_turn;

/* A home is a buffer of the new program. The first are the old program's own, and then each holds one of those anew. */
typedef struct tare_replay {
    TARE_LIST(tare_turn) turns;
    tare_int_list homes; /* of the turns */
    tare_int_list holds; /* by home */
} tare_replay;

/* Finds an order in which the buffers that can be dropped never take more than `limit` together. It may find none.
 * The lists of `replay` are reused. */
bool tare_replay_within(const tare_workload *workload, double limit, tare_replay *replay);

#endif
