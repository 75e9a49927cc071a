/* Builds guarded writes: each carries the version that it was computed from, and advances it. */
#ifndef OCC_OCC_WRITE_H
#define OCC_OCC_WRITE_H

#include "occ/statement/statement.h"

typedef struct {
  occ_statement *statement; /* The receiver frees it. */
  /* Receives what is stored once it lands, if that is not the state that it was made from: the
   * state with its receipt, or only the version where no state is known. */
  bson_t *result;
} occ_write;

/* False, with the statement freed, if no command can hold it. */
bool occ_write_fits(occ_write *write, bson_error_t *error);

/* From one state to another. NULL stands for no document. */
void occ_write_between(const occ_rules *rules, const bson_t *before, const bson_t *after,
                       occ_write *write);
/* Guards a document that a transaction has only read. That takes a real write, which the same
 * transaction undoes. */
void occ_write_touch(const occ_rules *rules, const bson_t *before, occ_write *write);

/* Replaces the note `from` with `to`, at any version, and leaves the version as it is. NULL stands
 * for no note. */
void occ_write_swap_note(const occ_rules *rules, const bson_t *state, const char *name,
                         const bson_t *from, const bson_t *to, occ_write *write);

/* Takes the holder and the log out of the lease that the state shows, at any version, and leaves
 * the version as it is. */
void occ_write_end_lease(const occ_rules *rules, const bson_t *state, occ_write *write);

/* Takes out the `once` keys that the archive has. It lands at any version and leaves the version
 * alone, so it conflicts with no other write. A write of the whole document may undo it, which
 * loses no key. */
void occ_write_trim(const occ_rules *rules, const bson_t *state, const char *archive,
                    occ_write *write);

/* From a key and a version alone. */
typedef struct {
  const bson_t *key;
  occ_version version;
  bool needs_free; /* It passes over a document that has a holder. */
} occ_target;

void occ_write_delete_if(const occ_rules *rules, const occ_target *target, occ_write *write);

#endif
