/* Only PyTorch can read a .pt2 file, so the command hands those to the Python package. */
#ifndef TARE_CLI_PYTHON_H
#define TARE_CLI_PYTHON_H

#include <stdbool.h>

#include "base/arena.h"
#include "tare/compiler.h"

bool tare_is_exported_program(const char *path);

/* Replaces this process with Python, or raises. */
_Noreturn void tare_compile_in_python(tare_arena *arena, const char *source, const char *artifact,
                                      const tare_compile_options *options);

#endif
