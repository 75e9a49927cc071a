/* A child inherits OpenSSL's locks as they are, and hangs on one that another thread held. They are
 * taken to connect, log in and hang up. So a fork first waits, briefly, until none of that is going
 * on. These calls enclose such work, on the thread that does it. They do not nest. */
#ifndef OCC_POOL_FORK_H
#define OCC_POOL_FORK_H

/* Call this before starting any thread that calls occ_fork_hold. */
void occ_fork_watch(void);

void occ_fork_hold(void);
/* Does nothing on a thread that holds nothing. */
void occ_fork_release(void);
/* The same for a monitor that has connected. The driver then starts a second thread, which makes
 * the same connection and tells nobody. */
void occ_fork_release_after_echo(void);

#endif
