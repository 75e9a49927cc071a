/* Jobs that end when a document is no longer as their callers know it. Only a read of the stored
 * version ends one. Events say which documents are worth reading; without them, all are. */
#ifndef OCC_FEED_WAITERS_H
#define OCC_FEED_WAITERS_H

#include "feed/event.h"
#include "occ/send/outcome.h"
#include "occ/statement/statement.h"
#include "pool/job.h"
#include "pool/link.h"

typedef struct occ_waiter occ_waiter;
typedef struct occ_waiters occ_waiters;

typedef struct {
  const bson_t *state; /* NULL for no document. */
  const bson_t *key;   /* What would find it, if there is none. */
  const char *path;    /* NULL, or a path that tells it from one made again at the same version. */
  double patience;     /* How long after an event the caller may still claim that as its own. */
} occ_awaited;

occ_job *occ_waiter_new(const occ_rules *rules, const occ_awaited *awaited);
/* Its caller has written or read a newer state. False if it has ended. It takes the lock. */
bool occ_waiter_know(occ_job *job, const bson_t *state);

/* A feed's waiters. These calls need the lock. */
occ_waiters *occ_waiters_new(void);
void occ_waiters_free(occ_waiters *waiters);
void occ_waiters_add(occ_waiters *waiters, occ_job *job);
/* Those that have ended count for a moment longer. */
size_t occ_waiters_count(const occ_waiters *waiters);
void occ_waiters_hear(occ_waiters *waiters, const occ_event *event);
/* Events may be missed or late, so the next sweep reads every document. */
void occ_waiters_doubt_all(occ_waiters *waiters);
/* When it next has work. */
double occ_waiters_due(const occ_waiters *waiters);

/* Reads the documents that are due, and ends the jobs of those that have changed. It lets go of the
 * lock while it reads. */
void occ_waiters_check(occ_waiters *waiters, occ_link *link);

#endif
