#include "pool/bell.h"

#include "pool/lock.h"
#include "pool/platform.h"

typedef struct {
  occ_job job;
  occ_node node;
  char *name;
  double since;
  atomic_bool has_rung;
} bell;

static void destroy(occ_job *job) {
  bson_free(((bell *)job)->name);
  bson_free(job);
}

static const occ_job_class class = {.destroy = destroy};

/* Oldest first. The list has a reference to each, until it is found to have ended. */
static occ_node *all_bells(void) {
  static occ_node bells;
  static unsigned fork_count;
  if (!bells.next || fork_count != occ_fork_count()) {
    occ_node_init(&bells);
    fork_count = occ_fork_count();
  }
  return &bells;
}

static bool forget_if_ended(bell *one) {
  bool has_ended = !one->job.is_active;
  if (has_ended) {
    occ_node_leave(&one->node);
    occ_job_release(&one->job);
  }
  return has_ended;
}

occ_job *occ_bell_new(occ_pool *pool, const void *owner, double deadline, const char *name,
                      double since) {
  bell *self = bson_malloc0(sizeof *self);
  occ_job_init(&self->job, &class);
  occ_node_init(&self->node);
  self->job.references++;
  self->name = bson_strdup(name);
  self->since = since;
  occ_lock();
  occ_node *bells = all_bells();
  while (!occ_node_is_alone(bells) && forget_if_ended(OCC_ITEM(bells->next, bell, node))) {
  }
  occ_list_add(bells, &self->node);
  occ_pool_park(pool, &self->job, owner, deadline);
  occ_unlock();
  return &self->job;
}

bool occ_bell_ring(const char *name) {
  double now = occ_now();
  bell *first = NULL;
  occ_lock();
  occ_node *bells = all_bells();
  for (occ_node *node = bells->next; node != bells;) {
    bell *one = OCC_ITEM(node, bell, node);
    node = node->next;
    if (!forget_if_ended(one) && one->job.deadline > now && (!first || one->since < first->since) &&
        strcmp(one->name, name) == 0) {
      first = one;
    }
  }
  if (first) {
    first->has_rung = true;
    occ_job_conclude(&first->job);
  }
  occ_unlock();
  return first != NULL;
}

bool occ_bell_has_rung(occ_job *job) {
  return job->class == &class && ((bell *)job)->has_rung;
}
