#include "cli/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/arena.h"

enum { GRACE_SECONDS = 5 };

static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
static struct sigaction earlier[TARE_COUNT_OF(signals)];
static atomic_int pending;

static void note_signal(int number) {
    pending = number;
    alarm(GRACE_SECONDS);
}

void tare_defer_signals(void) {
    pending = 0;
    for (size_t i = 0; i < TARE_COUNT_OF(signals); i++) {
        /* Each write to a closed pipe sends a signal, and so a second one says nothing about the user's patience. */
        int once = signals[i] == SIGPIPE ? 0 : (int)SA_RESETHAND;
        sigaction(signals[i], NULL, &earlier[i]);
        if (earlier[i].sa_handler == SIG_IGN) continue;
        sigaction(signals[i], &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART | once}, NULL);
    }
}

void tare_deliver_signals(void) {
    for (size_t i = 0; i < TARE_COUNT_OF(signals); i++)
        sigaction(signals[i], &earlier[i], NULL);
    if (!pending) return;
    alarm(0);
    raise(pending);
}

bool tare_interrupted(void) {
    return pending != 0;
}

void tare_check_interrupt(void) {
    if (pending) tare_raise(TARE_SYSTEM, "interrupted");
}
