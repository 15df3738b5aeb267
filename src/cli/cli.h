/* The `tare` command. */
#ifndef TARE_CLI_CLI_H
#define TARE_CLI_CLI_H

/* Returns the exit status: 0 done, 1 refused or failed, 2 wrong usage. It acts as a program does: it prints, handles
 * the signals that end one, and is called by one thread at a time. */
int tare_cli_main(int argc, char **argv);

#endif
