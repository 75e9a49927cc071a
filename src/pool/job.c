#include "pool/job.h"

#include "pool/platform.h"

static void detach(occ_job *job) {
  job->is_active = false;
  job->fork_count = occ_fork_count();
  job->pool = NULL;
  job->channel = NULL;
  job->worker = NULL;
  job->inbox = NULL;
  occ_node_init(&job->among_active);
  occ_node_init(&job->in_line);
  occ_node_init(&job->among_blockers);
  occ_node_init(&job->behind);
  occ_cond_init(&job->ended);
}

void occ_job_init(occ_job *job, const occ_job_class *class) {
  job->class = class;
  job->references = 1;
  detach(job);
}

void occ_job_release(occ_job *job) {
  if (--job->references == 0) {
    pthread_cond_destroy(&job->ended);
    job->class->destroy(job);
  }
}

bool occ_job_is_active_here(occ_job *job) {
  if (job->is_active && job->fork_count != occ_fork_count()) {
    job->was_forked = true;
    detach(job);
  }
  return job->is_active;
}
