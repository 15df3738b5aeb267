#include "driver/target.h"

#include <string.h>

#include "base/cpu.h"
#include "base/text.h"

const tare_target *tare_target_find(tare_arena *arena, const char *name) {
    bool native = !name || strcmp(name, "native") == 0;
    for (const tare_target *target = tare_targets; target->name; target++) {
        if (native ? tare_cpu_supports(target->name) : strcmp(name, target->name) == 0) return target;
    }
    tare_text names = {.arena = arena};
    for (const tare_target *target = tare_targets; target->name; target++)
        tare_text_print(&names, ", %s", target->name);
    tare_raise(TARE_UNSUPPORTED, "this version of Tare has no target \"%s\"; choose one of native%s", name,
               tare_text_string(&names));
}
