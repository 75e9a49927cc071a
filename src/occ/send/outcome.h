/* What came of sending one statement once. It says nothing about other copies of the statement. */
#ifndef OCC_OCC_OUTCOME_H
#define OCC_OCC_OUTCOME_H

#include "bson/buffer.h"

typedef enum {
  OCC_UNAVAILABLE, /* Also that of an outcome that is yet to be set. */
  OCC_DONE,
  OCC_DOUBT, /* It may have been written. All but this and DONE are "not written". */
  OCC_MISSED,
  OCC_EXISTS,
  OCC_DUPLICATE,
  OCC_PAST_LIMIT,
  OCC_REFUSED,
  OCC_NEEDS_READ, /* An update cannot advance its document's version without reading it first. */
  OCC_CONTENDED,  /* Other transactions held a transaction's document until its deadline. */
} occ_verdict;

typedef struct {
  occ_verdict verdict;
  bool transient; /* Sending it again may end differently. */
  bool splits;    /* The statements that it was sent with may be the cause. */
  bool may_run;   /* With DOUBT: it may be running still, or on its way. */
  bool is_firm; /* The server ran the statement itself, and a majority stands behind its answer. */
  bool is_traceless; /* With DOUBT, from a read: the document shows none of the write's signs. */
  int32_t code;      /* The server's, or 0. */
  int64_t count; /* The documents that a write matched; the member that a transaction failed on. */
  char *message;
  /* What was read or returned, end to end; after a duplicate key, the keys of the index. */
  occ_bytes documents;
} occ_outcome;

/* Keeps the documents, and clears the rest. */
void occ_outcome_set(occ_outcome *outcome, occ_verdict verdict, bool transient, int32_t code,
                     const char *message);
/* Leaves `from` empty. */
void occ_outcome_move(occ_outcome *to, occ_outcome *from);
void occ_outcome_destroy(occ_outcome *outcome);

#endif
