/* At exit the driver and its TLS library free their globals, which crashes a thread that is using
 * them. So exit first waits, briefly, for the threads that are inside the driver. */
#ifndef OCC_POOL_EXIT_H
#define OCC_POOL_EXIT_H

#include <stdbool.h>

bool occ_exit_has_begun(void);

void occ_exit_hold(void);
void occ_exit_release(void);

/* As occ_exit_hold, but never returns if the process is exiting. For work that is not needed
 * then. */
void occ_exit_hold_or_park(void);

#endif
