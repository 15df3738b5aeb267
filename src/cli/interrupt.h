/* Putting off the signals that end a program until the command has removed its temporary files. */
#ifndef TARE_CLI_INTERRUPT_H
#define TARE_CLI_INTERRUPT_H

#include <stdbool.h>

/* A second signal, or a few seconds of waiting, still ends the program at once. */
void tare_defer_signals(void);

/* Restores the handlers, and delivers the signal that came meanwhile, if one did. */
void tare_deliver_signals(void);

bool tare_interrupted(void);

/* Raises if a signal came. A command calls it between its steps. */
void tare_check_interrupt(void);

#endif
