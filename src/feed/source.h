/* A change stream on the server. These calls wait on the network, so they take no lock. */
#ifndef OCC_FEED_SOURCE_H
#define OCC_FEED_SOURCE_H

#include "feed/event.h"
#include "occ/document/rules.h"
#include "occ/send/outcome.h"
#include "pool/link.h"

enum { OCC_CODE_HISTORY_LOST = 286, OCC_MOST_IN_BATCH = 1000 };

/* Its cursor has a session of its own and stays with its server, so any thread can go on. */
typedef struct {
  int64_t cursor; /* 0 while it is closed. */
  uint8_t session[OCC_UUID_SIZE];
  occ_route_name route;
  uint32_t server;
  bool is_routed; /* That is a mongos. */
} occ_source;

/* What one command brought. A failure comes after its events. */
typedef struct {
  occ_outcome outcome;
  occ_event *events;
  size_t count;
  char *token;        /* Where to resume after them, or NULL. */
  bool has_caught_up; /* No event can follow that belongs with the earlier ones. */
} occ_changes;

/* Starts after `token`, or now if that is NULL. It brings no events. */
void occ_source_open(occ_source *source, occ_link *link, const occ_rules *rules, const char *token,
                     occ_changes *changes);
/* Waits up to `seconds` for events. After a failure the source is closed. */
void occ_source_fetch(occ_source *source, occ_link *link, const occ_rules *rules, double seconds,
                      occ_changes *changes);
void occ_source_close(occ_source *source, occ_link *link, const occ_rules *rules);

void occ_changes_destroy(occ_changes *changes);

#endif
