/* libmongoc's client pools, and what their monitors have learned about the servers. */
#ifndef OCC_POOL_DRIVER_H
#define OCC_POOL_DRIVER_H

#include <mongoc/mongoc.h>
#include <stdatomic.h>

#include "bson/buffer.h"
#include "pool/majority.h"
#include "pool/notices.h"

/* A URI with one host and no replicaSet makes a direct connection. If that host turns out to be in
 * a replica set, a second route follows the set's primary. The first stays, because members may
 * advertise names that the client cannot reach. */
typedef enum { OCC_ROUTE_NAMED, OCC_ROUTE_SET, OCC_ROUTES } occ_route_name;

enum {
  OCC_MOST_WRITABLE = 64,
  OCC_FINGERPRINTS_SIZE = 1024,
  OCC_HOST_SIZE = BSON_HOST_NAME_MAX + 7
};

typedef struct {
  struct occ_driver *driver;
  mongoc_client_pool_t *clients;
  uint32_t writable[OCC_MOST_WRITABLE]; /* The ids of the primary, or of the routers. */
  size_t writable_count;
  char primary[OCC_HOST_SIZE]; /* What a set's primary calls itself, or the server's address. */
} occ_server_route;

typedef struct occ_driver {
  mongoc_uri_t *uri;
  uint64_t user; /* A hash of who logs in: the server keeps each user's sessions apart. */
  bson_t *write_concerns[2]; /* For a command; the second is for a standalone. */
  bool retries_writes, uses_majority, limits_selection, declares_api;
  const char *asked_level;  /* The URI's readConcernLevel, if it is majority or linearizable. */
  bool reads_majority;      /* Otherwise reads and transactions are local. */
  bool waits_for_journal;   /* On a standalone, by default. */
  occ_bytes spare_sessions; /* See sessions.h. */

  atomic_uint changes; /* Grows whenever a link should choose its server again. */
  atomic_bool has_started;
  atomic_bool has_one_node; /* No other server can have become the primary. */
  atomic_bool is_unrouted;  /* A server has been chosen, and it is no mongos. */
  _Atomic uint64_t process; /* A hash of the fingerprints, which a standalone's restart changes. */
  atomic_int connections, connecting;
  /* Cluster times: of the last acknowledged write, and of the last reply of any kind. */
  _Atomic uint64_t written, seen;
  occ_notices notices;

  pthread_mutex_t start_lock; /* Held through an SRV look-up, so only workers take it. */
  pthread_mutex_t lock;       /* Covers the rest. */
  occ_server_route routes[OCC_ROUTES];
  bool may_follow;
  char *set_name;     /* Once the named host has shown fellow members. */
  bool lacks_threads; /* A monitor may have failed to start, which the driver does not notice. */
  char primary[OCC_HOST_SIZE]; /* The last that was known. */
  bool has_lost_primary;       /* A notice has said so. */
  bson_error_t trouble;
  bson_error_t refused_login; /* Until one succeeds. */
  occ_majority majority;
  char fingerprints[OCC_FINGERPRINTS_SIZE];
  struct occ_catalog *catalog;
} occ_driver;

/* For `written` and `seen`, which never go back. */
static inline void occ_raise_time(_Atomic uint64_t *clock, uint64_t time) {
  for (uint64_t known = *clock;
       known < time && !atomic_compare_exchange_weak(clock, &known, time);) {
  }
}

/* With `declares_api`, every command names version 1 of the server's API. */
occ_driver *occ_driver_new(const mongoc_uri_t *uri, bool declares_api);
/* Waits on the network. Every link must be destroyed first. */
void occ_driver_free(occ_driver *driver);

/* Starts the route if need be, which can wait on the network. */
mongoc_client_t *occ_driver_pop(occ_driver *driver, occ_route_name route, bson_error_t *error);
bool occ_driver_has_started(occ_driver *driver);

/* Whether the named host has fellow members, and so a second route. */
bool occ_driver_follows(occ_driver *driver);
/* The route that is likeliest to lead to the primary. */
occ_route_name occ_driver_route(occ_driver *driver);
/* Whether another server now takes the writes that this one did. */
bool occ_driver_replaced(occ_driver *driver, occ_route_name route, uint32_t server);

/* Reports that a thread found no primary. A broken connection alone does not count. */
void occ_driver_miss_primary(occ_driver *driver);

/* Why no server has been found, if that is known. */
bson_error_t occ_driver_trouble(occ_driver *driver);
/* Why writes are not being acknowledged, if they lack a majority. */
bson_error_t occ_driver_majority_trouble(occ_driver *driver);
void occ_driver_set_trouble(occ_driver *driver, const bson_error_t *trouble);
/* The driver forgets a server that refuses a login, so later calls seem to find none. `error` is
 * NULL for a connection that succeeded. */
void occ_driver_note_login(occ_driver *driver, const bson_error_t *error);

/* Words that name the deployment. Clients of one deployment have one in common. */
void occ_driver_fingerprints(occ_driver *driver, char fingerprints[OCC_FINGERPRINTS_SIZE]);

/* How many commands the driver has begun to send from this thread. */
unsigned occ_driver_sends(void);

#endif
