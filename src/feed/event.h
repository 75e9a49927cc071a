/* One change of one document, as a change stream reports it. */
#ifndef OCC_FEED_EVENT_H
#define OCC_FEED_EVENT_H

#include <bson/bson.h>

typedef enum {
  OCC_INSERTED,
  OCC_UPDATED,
  OCC_DELETED,
  OCC_BOOKKEEPING,  /* Only the library cares about it. */
  OCC_MAY_BE_GUARD, /* A transaction changed just the version, and may yet change it back. */
} occ_event_kind;

typedef struct {
  occ_event_kind kind;
  uint64_t time;
  uint64_t id;      /* See occ_hash_at. */
  uint64_t version; /* The same, or 0 if the change left the version alone. */
  int64_t number;   /* The version, if it is a counter or a date; otherwise 0. */
  char *token;
  bson_t *told; /* What a reader gets: kind, id, version, paths, token and time. */
} occ_event;

/* Adds the stage that cuts a change down to what occ_event_read needs, without the values. */
void occ_event_append_stage(const char *field, bson_t *stage);
/* False for a change that is about no document: the collection was dropped or renamed. */
bool occ_event_read(const bson_t *change, const char *field, occ_event *event);
void occ_event_destroy(occ_event *event);

/* A hash of the value at a path, the same for equal numbers, and for null and nothing. Never 0. */
uint64_t occ_hash_at(const bson_t *doc, const char *path);

/* A token is the server's resume token as text. Tokens sort as their events do, by strcmp. */
char *occ_token_in(const bson_t *doc, const char *name);
void occ_token_append(bson_t *out, const char *name, const char *token);

#endif
