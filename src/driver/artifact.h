/* From a Graph to a shared object, through the system's C compiler. */
#ifndef TARE_DRIVER_ARTIFACT_H
#define TARE_DRIVER_ARTIFACT_H

#include "ir/graph.h"

typedef struct tare_artifact_options {
    const char *target;      /* null for "native" */
    const char *structure;   /* null for "" */
    const char *emit_folder; /* null, or where the text of each stage is kept */
} tare_artifact_options;

/* Replaces the file at `path` by rename, and writes no weights. Works in the graph's arena. Raises. */
void tare_build_artifact(const tare_graph *graph, const char *path, const tare_artifact_options *options);

#endif
