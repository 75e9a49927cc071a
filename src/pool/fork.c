#include "pool/fork.h"

#include <math.h>

#include "pool/platform.h"

/* Work that has taken this long, and is not running, waits on a silent server and holds no lock. */
#define SILENCE 1.0
/* On a busy machine, a login can work for longer than that. */
#define LONGEST_DELAY 5.0
#define GLANCE 0.002
#define SHORTEST_ECHO 0.02

/* Held during a fork, so that no thread starts to connect. It also guards the variables below. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static int holders;
static double last_hold, last_release, echo_ends;

static _Thread_local double held_since;

/* Whether a fork is safe now. A running thread counts only during or just after a hold; at other
 * times it is serving commands, which is harmless. */
static bool is_calm(double now) {
  if (holders == 0 && now > last_release + SILENCE) {
    return true;
  }
  return (holders == 0 || now > last_hold + SILENCE) && now > echo_ends &&
         !occ_own_threads_are_running();
}

static void close_gate(void) {
  double limit = occ_now() + LONGEST_DELAY;
  pthread_mutex_lock(&gate);
  while (!is_calm(occ_now()) && occ_now() < limit) {
    pthread_mutex_unlock(&gate);
    occ_sleep(GLANCE);
    pthread_mutex_lock(&gate);
  }
}

static void open_gate(void) {
  pthread_mutex_unlock(&gate);
}

static void open_gate_in_child(void) {
  holders = 0;
  echo_ends = 0;
  open_gate();
}

static void watch_forks(void) {
  pthread_atfork(close_gate, open_gate, open_gate_in_child);
}

void occ_fork_watch(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
}

void occ_fork_hold(void) {
  pthread_mutex_lock(&gate);
  holders += held_since == 0;
  held_since = last_hold = occ_now();
  pthread_mutex_unlock(&gate);
}

static void release(bool echoes) {
  if (held_since == 0) {
    return;
  }
  pthread_mutex_lock(&gate);
  double now = occ_now();
  if (echoes) {
    echo_ends = fmax(echo_ends, now + fmin(SHORTEST_ECHO + (2 * (now - held_since)), SILENCE));
  }
  holders--;
  last_release = now;
  held_since = 0;
  pthread_mutex_unlock(&gate);
}

void occ_fork_release(void) {
  release(false);
}

void occ_fork_release_after_echo(void) {
  release(true);
}
