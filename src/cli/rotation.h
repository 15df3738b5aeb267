/* The sets of weights that a soak goes round, each with the answer that it must give. */
#ifndef TARE_CLI_ROTATION_H
#define TARE_CLI_ROTATION_H

#include "cli/request.h"

typedef struct tare_weight_set {
    const char *path;
    const tare_buffer *answer; /* one for each output */
} tare_weight_set;

/* Generation g has the set g % count. */
typedef struct tare_rotation {
    TARE_LIST(tare_weight_set) sets;
    bool distinct; /* not all sets give the same answer, so a stale or mixed one can show */
} tare_rotation;

/* The artifact's own weights, whose answer `first` holds, and then `files`, or else a variation of its own. Each of
 * their answers comes from a fresh load, and so owes nothing to updates. Raises. */
tare_rotation tare_rotation_create(const tare_arguments *arguments, const char *artifact, const tare_model *model,
                                   const tare_caller *first, tare_setting_list files);

/* The first output that differs in its size or in any bit, or `count` if none does. */
size_t tare_first_difference(const tare_buffer *answer, const tare_buffer *other, size_t count);

#endif
