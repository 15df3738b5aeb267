/* Where a request's time goes, step by step, beside what the machine can do. */
#ifndef TARE_CLI_PROFILE_H
#define TARE_CLI_PROFILE_H

#include <jansson.h>

#include "cli/request.h"

typedef struct tare_profile tare_profile;

/* Repeats the caller's request. The profile lasts as long as the arena and the model. Raises. */
const tare_profile *tare_profile_take(tare_arena *arena, const tare_model *model, const tare_caller *caller);

void tare_print_profile(tare_arena *arena, const tare_profile *profile);
json_t *tare_profile_json(const tare_profile *profile);

#endif
