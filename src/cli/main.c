#include "cli/cli.h"

int main(int argc, char **argv) {
    return tare_cli_main(argc, argv);
}
