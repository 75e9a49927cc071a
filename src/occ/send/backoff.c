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

/* Long waits keep the crowd small, but a lone attempt rarely beats a winner that never sleeps, so
 * they starve the unlucky. A miss is answered as the rival's write commits, which makes an attempt
 * straight after it an even race: a call that has waited long gets bursts of those. */
double occ_default_backoff(int64_t attempt) {
  if (attempt > SLOW_ATTEMPTS && attempt % BURST != 0) {
    return 0;
  }
  return occ_backoff(2 * (double)attempt - 1, BASE, CAP);
}
