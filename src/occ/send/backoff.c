#include "occ/send/backoff.h"

#include <math.h>

#include "bson/uuid.h"

/* Chosen with bench/contention.lua. Longer bursts shorten the slowest call among 32 writers, but
 * with 100 they crowd out the work. */
#define BASE 0.02
#define CAP 1.0
enum { SLOW_ATTEMPTS = 4, BURST = 6 };

double occ_backoff(double attempt, double base, double cap) {
  uint32_t chance = 0;
  occ_random(&chance, sizeof chance);
  return fmin(cap, base * exp2(fmin(attempt - 1, 62))) * chance / UINT32_MAX;
}

/* Long waits reduce contention, but can starve a caller: one attempt rarely beats a writer that
 * never sleeps. A miss is reported just as the rival's write commits, so an attempt straight after
 * it has an even chance. A call that has waited long therefore makes bursts of such attempts. */
double occ_default_backoff(int64_t attempt) {
  if (attempt > SLOW_ATTEMPTS && attempt % BURST != 0) {
    return 0;
  }
  return occ_backoff(2 * (double)attempt - 1, BASE, CAP);
}
