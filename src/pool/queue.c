#include "pool/queue.h"

#include <math.h>

#include "pool/platform.h"

/* Callers are quickest in this many groups: one group's command runs while the other waits for the
 * disk or is in Lua, and smaller groups only cost the server more commands. So a command that has
 * its share of the callers goes at once. While this many of a channel's commands are out, fewer
 * jobs gather for the next one... */
#define SHARED_WIDTH 2
/* ...for about this long, unless even the quickest command is slow: then the server's time goes
 * into waiting, which sharing does not shorten. */
#define READ_GATHERING 0.001
#define WRITE_GATHERING 0.004
#define SLOW_COMMAND 0.025
/* Commands that take longer than the quickest are queueing for a busy server. Jobs may as well
 * spend that time gathering, up to a limit. */
#define LONGEST_GATHERING 0.025
/* The callers of one reply come back one by one. The first waits at most this long for the rest,
 * or it would take a command for itself, and leave them to wait for that. */
#define LONGEST_RETURN 0.001
/* The most callers whose writes depend on one reply. */
#define MOST_MIXED 128

/* One call's commands in flight, so that it leaves threads for other calls. The server runs a
 * command on one core, so a large batch of writes is shared among a few. */
#define BATCH_WIDTH 4
#define ALONE_WIDTH 16
#define SMALLEST_SHARE 500

typedef struct occ_channel {
  occ_node node;
  occ_node jobs;
  occ_job *sample; /* What a job must be alike to; NULL for jobs that go alone. */
  uint64_t batch;
  int waiting;            /* Jobs. */
  int in_flight;          /* Commands. */
  double usual, quickest; /* How long its recent commands took. */
} channel;

static occ_job *first_of(const channel *from) {
  return occ_node_is_alone(&from->jobs) ? NULL : OCC_ITEM(from->jobs.next, occ_job, in_line);
}

static void close_if_unused(channel *unused) {
  if (!first_of(unused) && unused->in_flight == 0) {
    occ_node_leave(&unused->node);
    if (unused->sample) {
      occ_job_release(unused->sample);
    }
    bson_free(unused);
  }
}

static bool goes_alone(const occ_job *job) {
  return job->plan.most == 1 || (job->batch != 0 && job->batch_size == 1);
}

static channel *channel_for(occ_pool *pool, occ_job *job) {
  bool alone = goes_alone(job);
  uint64_t batch = alone && job->batch_size <= ALONE_WIDTH ? 0 : job->batch;
  for (occ_node *node = pool->channels.previous; node != &pool->channels; node = node->previous) {
    channel *found = OCC_ITEM(node, channel, node);
    /* Compare with a waiting job if there is one: a job's step can change once it has left. */
    const occ_job *sample = first_of(found) ? first_of(found) : found->sample;
    if (found->batch == batch && alone == !found->sample &&
        (alone || job->class->alike(sample, job))) {
      return found;
    }
  }
  channel *opened = bson_malloc0(sizeof *opened);
  occ_node_init(&opened->node);
  occ_node_init(&opened->jobs);
  occ_list_add(&pool->channels, &opened->node);
  opened->batch = batch;
  if (!alone) {
    opened->sample = job;
    job->references++;
  }
  return opened;
}

static int expected_at(const occ_pool *pool, double now) {
  return now < pool->expected_until ? pool->expected : 0;
}

/* A later one adds no time, or callers that never come back would be expected for as long as the
 * pool is busy. */
void occ_queue_expect_caller(occ_pool *pool) {
  double now = occ_now();
  if (expected_at(pool, now) == 0) {
    pool->expected = 0;
    pool->expected_until = now + LONGEST_RETURN;
  }
  pool->expected++;
}

void occ_queue_add(occ_pool *pool, occ_job *job) {
  job->channel = channel_for(pool, job);
  job->channel->waiting++;
  job->due = occ_now();
  pool->expected = BSON_MAX(expected_at(pool, job->due) - job->counts, 0);
  occ_list_add(&job->channel->jobs, &job->in_line);
}

static void leave_line(occ_job *job) {
  occ_node_leave(&job->in_line);
  if (job->channel) {
    job->channel->waiting--;
    job->channel = NULL;
  }
}

void occ_queue_remove(occ_job *job) {
  channel *from = job->channel;
  leave_line(job);
  if (from) {
    close_if_unused(from);
  }
}

static double gathering_of(const channel *from) {
  double least = first_of(from)->plan.writes ? WRITE_GATHERING : READ_GATHERING;
  double queueing = 2 * (from->usual - from->quickest);
  return fmin(queueing + (from->quickest > SLOW_COMMAND ? 0 : least), LONGEST_GATHERING);
}

static bool has_its_share(const channel *from, const occ_pool *pool) {
  int callers = pool->load.in_flight + pool->load.queued + pool->expected;
  return from->waiting >= callers / SHARED_WIDTH;
}

static double due_of(const channel *from) {
  const occ_job *first = first_of(from);
  if (!first) {
    return INFINITY;
  }
  if (from->batch != 0) {
    return from->in_flight < (from->sample ? BATCH_WIDTH : ALONE_WIDTH) ? 0 : INFINITY;
  }
  const occ_pool *pool = first->pool;
  if (!from->sample || has_its_share(from, pool)) {
    return 0;
  }
  if (from->in_flight >= SHARED_WIDTH) {
    return first->due + gathering_of(from);
  }
  return pool->expected > 0 ? fmin(pool->expected_until, first->due + LONGEST_RETURN) : 0;
}

double occ_queue_due(const occ_pool *pool) {
  double due = INFINITY;
  for (const occ_node *node = pool->channels.next; due > 0 && node != &pool->channels;
       node = node->next) {
    due = fmin(due, due_of(OCC_ITEM(node, channel, node)));
  }
  return due;
}

static size_t most_of(const channel *from) {
  const occ_job *first = first_of(from);
  if (!from->sample || !first->plan.writes) {
    return from->sample ? first->plan.most : 1;
  }
  size_t share = BSON_MAX(SMALLEST_SHARE, (first->batch_size + BATCH_WIDTH - 1) / BATCH_WIDTH);
  return BSON_MIN(first->plan.most, from->batch == 0 ? MOST_MIXED : share);
}

static void fill(occ_worker *worker, channel *from) {
  size_t most = most_of(from);
  size_t size = 0;
  for (occ_job *job = first_of(from); job && worker->taken < most; job = first_of(from)) {
    size += job->plan.size;
    if (worker->taken > 0 && size > job->plan.capacity) {
      break;
    }
    if (worker->taken == worker->room) {
      worker->room = (worker->room * 2) + 8;
      worker->trip.jobs =
          (occ_job **)bson_realloc((void *)worker->trip.jobs, worker->room * sizeof(occ_job *));
    }
    worker->trip.jobs[worker->taken++] = job;
    leave_line(job);
  }
}

void occ_queue_take(occ_pool *pool, occ_worker *worker) {
  double now = occ_now();
  for (occ_node *node = pool->channels.next; node != &pool->channels; node = node->next) {
    channel *from = OCC_ITEM(node, channel, node);
    if (due_of(from) <= now) {
      fill(worker, from);
      from->in_flight++;
      worker->channel = from;
      occ_list_add(&pool->channels, node);
      return;
    }
  }
}

/* `quickest` rises slowly, since a server can become permanently slower. */
static void note_duration(channel *from, double seconds) {
  if (from->usual == 0) {
    from->usual = from->quickest = seconds;
  }
  from->usual += (seconds - from->usual) / 4;
  from->quickest = fmin(seconds, from->quickest + ((seconds - from->quickest) / 64));
}

void occ_queue_end_command(occ_worker *worker) {
  channel *from = worker->channel;
  if (from) {
    worker->channel = NULL;
    note_duration(from, occ_now() - worker->began);
    from->in_flight--;
    close_if_unused(from);
  }
}
