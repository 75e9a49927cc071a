/* The rules that hold only for a write that goes through mongos. */
#ifndef OCC_OCC_MONGOS_H
#define OCC_OCC_MONGOS_H

#include "occ/send/send.h"

/* Once an insert has been cut short through mongos, it can never be told that its `_id` is taken.
 * So it gets no short time limit. */
bool occ_mongos_needs_full_time(const occ_link *link, const occ_statement *statement);

/* mongos runs a write that lacks the shard key as a transaction of its own. Any write with a ticket
 * may be one, unless it could share a command. Send these with occ_mongos_send. */
bool occ_mongos_may_transact(const occ_sending *sending, const occ_statement *statement);

/* What was known of a write's earlier copies when this one was claimed. */
typedef struct {
  int unanswered;
  bool may_run;       /* One whose trip has ended may still be running. */
  bool was_told_done; /* One had a slow success. occ_mongos_send sets it if this one has. */
} occ_earlier_copies;

void occ_mongos_send(const occ_sending *sending, const occ_statement *statement, bool is_replay,
                     occ_earlier_copies *earlier, occ_outcome *outcome);

#endif
