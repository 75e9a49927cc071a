/* How long to wait before another attempt. */
#ifndef OCC_OCC_BACKOFF_H
#define OCC_OCC_BACKOFF_H

#include <stdint.h>

/* Exponential with full jitter: any time up to `base`, doubled for each attempt after the first,
 * and at most `cap`. */
double occ_backoff(double attempt, double base, double cap);

/* The wait after a conflict, where the caller has chosen none. */
double occ_default_backoff(int64_t attempt);

#endif
