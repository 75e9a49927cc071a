/* What a thread does with the requests that it has taken: connect, claim, send and weigh. */
#ifndef OCC_OCC_TRIP_H
#define OCC_OCC_TRIP_H

#include "pool/job.h"

/* As occ_job_class describes it. */
void occ_trip_run(occ_trip *trip);

#endif
