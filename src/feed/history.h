/* A feed's latest events, which all its readers share. A reader has only a token, so one that falls
 * behind holds nothing back. Everything here needs the lock. */
#ifndef OCC_FEED_HISTORY_H
#define OCC_FEED_HISTORY_H

#include "feed/source.h"

/* It has every event after `start`, up to `end`. A zeroed one has neither token yet. */
typedef struct {
  char *start, *end;
  occ_event *events;
  size_t count, bytes;
} occ_history;

/* Forgets everything, and starts after `token`, which may be NULL. */
void occ_history_restart(occ_history *history, const char *token);
/* Takes the events out of `changes`, and drops old ones to make room. */
void occ_history_add(occ_history *history, occ_changes *changes);
bool occ_history_reaches_back_to(const occ_history *history, const char *token);

/* Appends up to `most` of the events after `token` to an array, and returns the token that follows
 * them. It passes what readers are not told of. */
const char *occ_history_read(const occ_history *history, const char *token, uint32_t most,
                             bson_t *events);

#endif
