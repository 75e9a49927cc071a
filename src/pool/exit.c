#include "pool/exit.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "pool/platform.h"

/* A thread that idles for this long is waiting on a silent server, and touches nothing. */
#define SILENCE 1.0
/* On a busy machine, a login can work for longer than that. */
#define LONGEST_DELAY 5.0
#define GLANCE 0.02
#define IDLE_USE 0.0005

static atomic_int holders;
static atomic_bool exiting;

/* The driver's monitors make handshakes too, and only their use of the processor shows it. */
static void wait_for_holders(void) {
  exiting = true;
  double began = occ_now();
  for (double limit = began + SILENCE; occ_now() < limit;) {
    double before = occ_other_threads_time();
    occ_sleep(GLANCE);
    bool are_working = occ_other_threads_time() - before > IDLE_USE;
    if (holders == 0 && !are_working) {
      return;
    }
    if (holders > 0 && are_working) {
      limit = fmin(occ_now() + SILENCE, began + LONGEST_DELAY);
    }
  }
}

static void forget_holders(void) {
  holders = 0;
}

/* Handlers run newest first, so this one runs before those of the libraries. */
static void watch_exit(void) {
  (void)atexit(wait_for_holders);
  pthread_atfork(NULL, NULL, forget_holders);
}

bool occ_exit_has_begun(void) {
  return exiting;
}

void occ_exit_hold(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_exit);
  holders++;
}

void occ_exit_release(void) {
  holders--;
}

void occ_exit_hold_or_park(void) {
  occ_exit_hold();
  if (exiting) {
    occ_exit_release();
    for (;;) {
      pause();
    }
  }
}
