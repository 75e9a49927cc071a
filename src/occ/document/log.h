/* A lease's log: the updates that others have made since its holder last wrote. The holder applies
 * them to its table. docs/formats.md gives the format.
 *
 * An update is first sent on the condition that there is no log, and after a miss with its entry.
 * Each write of the lease empties the log. */
#ifndef OCC_OCC_LOG_H
#define OCC_OCC_LOG_H

#include "occ/document/rules.h"

#define OCC_LEASE_PATH OCC_RECEIPTS_FIELD ".lease"
/* A note has this until its lease ends. */
#define OCC_HOLDER_PATH OCC_LEASE_PATH ".holder"
/* The size of the entries. A note has it only while its holder takes a log. */
#define OCC_LOGGED_PATH OCC_LEASE_PATH ".logged"

enum {
  OCC_LOG_LIMIT = 64 * 1024, /* A log of this size takes no further entry. */
  /* A command holds an update beside its entry, which can be twice its size. */
  OCC_LOG_LARGEST_UPDATE = 4 * 1024 * 1024,
};

/* Appends the fields of an empty log to a holder's note. */
void occ_log_begin(bson_t *note);

/* Appends a note to `out` without the large parts of its log. */
void occ_log_leave_out(const bson_t *note, bson_t *out);

/* The share of its limit that a state's log has used, or -1 if no holder takes one. */
double occ_log_fullness(const bson_t *state);

/* Appends the operands of $set and $inc that add an entry to a log. */
void occ_log_add(const bson_t *update, bson_t *set, bson_t *inc);
/* Appends a $rename that adds an entry only where there is a log. Every other operator that can add
 * something would also give `_occ` to a document that has no lease. It takes a few of the note's
 * spare fields at random, and adds nothing if all of those have been used. */
void occ_log_add_if_present(const bson_t *update, bson_t *operators);

/* Appends to an array the updates that are in the log of `stored` and not in that of `base`. */
void occ_log_unseen(const bson_t *base, const bson_t *stored, bson_t *updates);

#endif
