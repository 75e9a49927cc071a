/* Carries the numbers of finished jobs from the workers to one event loop, and makes a descriptor
 * readable to say so. The loop reads the descriptor first, then takes the numbers. */
#ifndef OCC_POOL_INBOX_H
#define OCC_POOL_INBOX_H

#include <stdbool.h>

typedef struct occ_inbox occ_inbox;

occ_inbox *occ_inbox_new(void);
void occ_inbox_retain(occ_inbox *inbox);
void occ_inbox_release(occ_inbox *inbox);
bool occ_inbox_inherited(const occ_inbox *inbox);

void occ_inbox_post(occ_inbox *inbox, double number);
/* False when it is empty; the next post then signals again. */
bool occ_inbox_take(occ_inbox *inbox, double *number);

/* Signals through a pipe. Returns its reading end, which stays the inbox's, or -1 and errno. */
int occ_inbox_pipe(occ_inbox *inbox);
/* Empties the pipe, for a loop that only watches it. */
void occ_inbox_drain(occ_inbox *inbox);

/* For a loop that cannot adopt a descriptor: listens on a unix socket in a new private directory
 * under `parent`. Returns its path, or NULL and errno. */
const char *occ_inbox_listen(occ_inbox *inbox, const char *parent);
/* Signals through the connection that the loop has made, and removes the path. */
bool occ_inbox_accept(occ_inbox *inbox);

#endif
