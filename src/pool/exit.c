#include "pool/exit.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "pool/platform.h"

/* A thread that takes longer is waiting on a silent server, and touches nothing. */
#define LONGEST_DELAY 1.0
/* Long enough for a busy machine to give each thread a turn. */
#define GLANCE 0.02
#define IDLE_USE 0.0001

static atomic_int holders;
static atomic_bool exiting;

/* The driver's monitors make handshakes too, and only their use of the processor shows it. */
static bool others_are_working(void) {
  double before = occ_other_threads_time();
  occ_sleep(GLANCE);
  return holders > 0 || occ_other_threads_time() - before > IDLE_USE;
}

static void wait_for_holders(void) {
  exiting = true;
  double limit = occ_now() + LONGEST_DELAY;
  while (others_are_working() && occ_now() < limit) {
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
