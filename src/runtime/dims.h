/* The values of a program's table of dims. For one thread at a time.
 *
 * A row that depends on an inner symbol varies during a run. Before the run, it has only a range. */
#ifndef TARE_RUNTIME_DIMS_H
#define TARE_RUNTIME_DIMS_H

#include "base/layout.h"
#include "base/status.h"
#include "tare/abi.h"

/* The arrays are by row. */
typedef struct tare_dim_values {
    const tare_abi_program *program;
    int64_t *now;
    int64_t *least, *most;
    int32_t *varying; /* the operations whose range has more than one value, in order */
    int32_t varying_count;
} tare_dim_values;

/* Takes the arrays from `layout`. */
tare_dim_values tare_dim_values_lay_out(tare_layout *layout, const tare_abi_program *program);

/* Works out each row's range, and sets it to its most. Fails if a guard does not hold, or if a row could overflow. */
tare_status tare_dim_values_start(tare_dim_values *dims, const int64_t *symbols);

/* Gives the control's symbol a value, and works out all that depends on it. Fails if the model cannot take that. */
tare_status tare_dim_values_bind(tare_dim_values *dims, const tare_abi_control *control, int64_t value);

tare_status tare_refuse_overflow(void);

#endif
