/* Chooses a request's next step, and which requests can take theirs in one command. */
#ifndef OCC_OCC_PLAN_H
#define OCC_OCC_PLAN_H

#include "pool/job.h"

/* As occ_job_class describes them. */
bool occ_plan_step(occ_job *job, occ_occasion occasion, struct occ_driver *driver);
bool occ_plan_alike(const occ_job *left, const occ_job *right);

#endif
