/* Deriving a second set of weights from a model's own, for a soak that was given none. */
#ifndef TARE_CLI_VARIATION_H
#define TARE_CLI_VARIATION_H

#include "base/arena.h"

/* In the order to try them. A later one changes the answers of more models, or spoils those of fewer. */
typedef enum tare_variation {
    TARE_SHRINK_ALL,    /* each float loses up to an eighth: signs stay, so a variance is still one */
    TARE_SHRINK_ARRAYS, /* the same, but for tensors of one element, which may be exponents */
    TARE_REVERSE,       /* the elements of each tensor in reverse order, which suits integers too */
    TARE_RAISE_ARRAYS,  /* each float gains up to an eighth, which moves zeros too */
    TARE_VARIATION_COUNT
} tare_variation;

/* Both paths are of safetensors files. Raises. */
void tare_write_variation(tare_arena *arena, const char *source_path, tare_variation variation, const char *path);

#endif
