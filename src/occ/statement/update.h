/* Builds the writes that the server computes from a caller's operators or pipeline. */
#ifndef OCC_OCC_UPDATE_H
#define OCC_OCC_UPDATE_H

#include "occ/statement/write.h"

typedef struct {
  const bson_t *key, *filter;            /* One of them is NULL. */
  const bson_t *change;                  /* The operators, or the stages. */
  const bson_t *options, *array_filters; /* Fields of the command, or NULL. */
  const bson_t *once;                    /* The entry of a `once` key to record, or NULL. */
  /* For occ_update_unread: the last state that was read, or NULL. The `once` key was new to it. */
  const bson_t *seen;
  occ_returning returning;
  bool is_pipeline;
  bool is_sorted;
  bool follows; /* Its transaction has written its document, so no holder can make room in a log. */
  bool needs_free; /* It depends on what is stored, so it passes over a document with a holder. */
} occ_update;

/* A repeat would not find the document, and might change or create another. */
#define OCC_HIDES_FROM_ONCE                                                                        \
  "with once, a write must leave the fields of its where key alone, or a repeat could not find "   \
  "the document; name it by its _id (see CHANGELOG.md)"

/* Fails if it may change a field that must stay. The functions below ask this themselves. */
bool occ_update_check_effect(const occ_rules *rules, const occ_update *update, bson_error_t *error);

/* Whether a lease's holder can apply it to its table. Such an update never changes a document whose
 * lease has a log without adding itself to that log, unless its caller has named the version. */
bool occ_update_can_replay(const occ_rules *rules, const occ_update *update);

/* Each of these is true if the update is valid and `write` has its statement. A pipeline cannot ask
 * the server for a timestamp, so with that type of version they take only operators. */

/* For the document that is at the version which `basis` holds. If that is a whole state, it is for
 * that state's document alone. */
bool occ_update_at(const occ_rules *rules, const occ_update *update, const bson_t *basis,
                   occ_write *write, bson_error_t *error);

/* For a document at any version. It passes over one whose version it could not advance, or that may
 * have seen its `once` key. If `seen` has a log, it needs one with room, and otherwise none. A
 * sorted update passes nothing over, but fails with a conversion error. */
bool occ_update_unread(const occ_rules *rules, const occ_update *update, occ_write *write,
                       bson_error_t *error);

/* Inserts what the update makes of `first`, which keeps its version. */
bool occ_update_new(const occ_rules *rules, const occ_update *update, const bson_t *first,
                    occ_write *write, bson_error_t *error);

/* For every match. It is right only while the filter of occ_update_obstacles finds nothing. With
 * `needs_free`, it fails on a match that has a holder, since nobody would learn of one left out. */
bool occ_update_all(const occ_rules *rules, const occ_update *update, occ_write *write,
                    bson_error_t *error);
/* The filter for the matches whose versions occ_update_all could not advance. Unless `seen` has a
 * log, it is also for those that have one: occ_update_all cannot count on room in a log. With
 * `needs_free` it is for all that have ever been leased, as they may be again at any moment. */
void occ_update_obstacles(const occ_rules *rules, const occ_update *update, bson_t *filter);
/* Gives the unversioned matches the counter just before their first, for $inc to advance. */
void occ_update_prime(const occ_rules *rules, const occ_update *update, occ_write *write);

/* Deletes the document with the key, or every match of the filter. */
void occ_delete_unread(const occ_rules *rules, const occ_update *which, occ_write *write);

#endif
