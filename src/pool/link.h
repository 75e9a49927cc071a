/* One thread's connection to the server. Each command is built by hand and sent exactly once, so
 * the driver retries nothing and hides nothing. */
#ifndef OCC_POOL_LINK_H
#define OCC_POOL_LINK_H

#include "bson/uuid.h"
#include "pool/driver.h"
#include "pool/sessions.h"

/* The server remembers the last numbered write of each session. */
typedef struct {
  uint8_t id[OCC_UUID_SIZE];
  int64_t number; /* 0 before the session has an id. */
} occ_session;

typedef struct occ_link {
  occ_driver *driver;
  mongoc_client_t *clients[OCC_ROUTES];
  mongoc_client_session_t *carriers[OCC_ROUTES];
  _Atomic occ_route_name route;
  _Atomic uint32_t server; /* The driver's id, or 0 while none is chosen. */
  unsigned changes;        /* The driver's count when the server was chosen. */
  uint64_t process;        /* The driver's, once connected. */
  bool connected;          /* False makes the next trip choose a server again. */
  bool has_connection;
  bool is_crowded_out; /* Other threads have connections, and there are no descriptors to spare. */
  _Atomic bool standalone; /* The timer reads it, while a feed may be choosing a server. */
  bool routed;             /* Through mongos, which retries on its own. */
  bool balanced;    /* Through a load balancer, so each connection may reach another mongos. */
  int wire_version; /* The chosen server's newest, which tells what commands it has. */
  occ_session session;
  occ_clean_session clean;
} occ_link;

typedef enum {
  OCC_AS_GIVEN,   /* To the chosen server. */
  OCC_TO_PRIMARY, /* The same for a read, which a secondary must refuse. */
  OCC_BY_DRIVER,  /* A caller's own command: the driver chooses the server and the session. */
} occ_delivery;

typedef struct {
  const char *db;
  const bson_t *command;
  occ_delivery delivery;
  const uint8_t *session; /* The id of a session of ours, or NULL for the link's usual one. */
} occ_message;

typedef struct {
  bson_t reply; /* The receiver destroys it. */
  bool was_sent;
  bool ok; /* Otherwise `error` says why. */
  bson_error_t error;
} occ_exchange;

/* Whether a busy server turned the command away unrun, and said that it may be sent again. */
bool occ_server_was_overloaded(const occ_exchange *exchange);

void occ_link_init(occ_link *link, occ_driver *driver);
void occ_link_destroy(occ_link *link);
/* Ends the spare sessions of a driver that has no links left. It waits on the network. */
void occ_link_end_sessions(occ_driver *driver);

/* Waits, briefly, for the primary and an authenticated connection to it. Sends no operation. */
bool occ_link_connect(occ_link *link, bson_error_t *error);
/* The same for a write, which needs a session unless the server is a standalone. */
bool occ_link_connect_to_write(occ_link *link, bson_error_t *error);
void occ_link_send(occ_link *link, const occ_message *message, occ_exchange *exchange);
/* The same, to a server that any link of the driver has chosen before. */
void occ_link_send_to(occ_link *link, occ_route_name route, uint32_t server,
                      const occ_message *message, occ_exchange *exchange);

/* These two need the lock. */
/* The next number of the link's session. */
occ_session occ_link_number(occ_link *link);
/* The session's last write may yet be asked about, so the link goes on with a new session. */
void occ_link_leave_session(occ_link *link);
bool occ_link_has_sessions(const occ_link *link);

/* Whether it waits for a server that another has replaced. Any thread may ask. */
bool occ_link_is_astray(occ_link *link);

#endif
