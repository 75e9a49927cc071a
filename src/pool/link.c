#include "pool/link.h"

#include "pool/platform.h"

/* Left for the program, and for the driver's monitors. */
#define SPARE_DESCRIPTORS 8

void occ_link_init(occ_link *link, occ_driver *driver) {
  *link = (occ_link){.driver = driver};
}

void occ_link_destroy(occ_link *link) {
  for (size_t i = 0; i < OCC_ROUTES; i++) {
    if (link->clients[i]) {
      mongoc_client_session_destroy(link->carriers[i]);
      mongoc_client_pool_push(link->driver->routes[i].clients, link->clients[i]);
    }
  }
  link->driver->connections -= link->has_connection;
}

static bool has_client(occ_link *link, occ_route_name route, bson_error_t *error) {
  if (!link->clients[route]) {
    link->clients[route] = occ_driver_pop(link->driver, route, error);
    if (link->clients[route]) {
      /* Commands bring their own, and the driver would add this one to reads: see `deliver`. */
      mongoc_write_concern_t *none = mongoc_write_concern_new();
      mongoc_client_set_write_concern(link->clients[route], none);
      mongoc_write_concern_destroy(none);
    }
  }
  return link->clients[route] != NULL;
}

static int wire_version_of(const mongoc_server_description_t *server) {
  bson_iter_t field;
  const bson_t *hello = mongoc_server_description_hello_response(server);
  return bson_iter_init_find(&field, hello, "maxWireVersion") ? (int)bson_iter_as_int64(&field) : 0;
}

static bool choose_server(occ_link *link, occ_route_name route, bson_error_t *error) {
  link->server = 0;
  link->route = route;
  mongoc_server_description_t *server =
      has_client(link, route, error)
          ? mongoc_client_select_server(link->clients[route], true, NULL, error)
          : NULL;
  if (server) {
    const char *type = mongoc_server_description_type(server);
    link->standalone = strcmp(type, "Standalone") == 0;
    link->routed = !link->standalone && strncmp(type, "RS", 2) != 0;
    link->wire_version = wire_version_of(server);
    link->server = mongoc_server_description_id(server);
    mongoc_server_description_destroy(server);
  }
  return link->server != 0;
}

static bool find_server(occ_link *link, bson_error_t *error) {
  occ_driver *driver = link->driver;
  bool found =
      (occ_driver_route(driver) == OCC_ROUTE_SET && choose_server(link, OCC_ROUTE_SET, error)) ||
      choose_server(link, OCC_ROUTE_NAMED, error);
  /* The set must be watched while the named host can still say who is in it. */
  if (occ_driver_follows(driver)) {
    has_client(link, OCC_ROUTE_SET, &(bson_error_t){0});
  }
  if (!found) {
    occ_driver_miss_primary(driver);
  }
  driver->has_started = true;
  return found;
}

static void start_carrier(occ_link *link) {
  mongoc_session_opt_t *options = mongoc_session_opts_new();
  mongoc_session_opts_set_causal_consistency(options, false);
  link->carriers[link->route] =
      mongoc_client_start_session(link->clients[link->route], options, NULL);
  mongoc_session_opts_destroy(options);
}

static bool shake_hands(occ_link *link, bson_error_t *error) {
  mongoc_server_description_t *handshake = mongoc_client_get_handshake_description(
      link->clients[link->route], link->server, NULL, error);
  bool connected = handshake != NULL;
  mongoc_server_description_destroy(handshake);
  occ_driver_note_login(link->driver, connected ? NULL : error);
  if (connected && !link->carriers[link->route]) {
    start_carrier(link);
  }
  return connected;
}

/* A connection that fails for want of a descriptor would make the driver drop all the others. */
static bool open_first_connection(occ_link *link, bson_error_t *error) {
  occ_driver *driver = link->driver;
  int others = driver->connecting++;
  link->is_crowded_out =
      others + driver->connections > 0 && occ_descriptors_left() <= others + SPARE_DESCRIPTORS;
  if (link->is_crowded_out) {
    bson_set_error(error, 0, 0, "the process is short of file descriptors; raise ulimit -n");
  } else {
    link->has_connection = shake_hands(link, error);
    driver->connections += link->has_connection;
  }
  driver->connecting--;
  return link->has_connection;
}

/* After a broken connection the driver shuns the server until its monitor's next check, up to half
 * a second later. A new connection's handshake tells it just as much, and at once. */
static void revisit(occ_link *link) {
  if (link->server != 0 && link->has_connection && !occ_link_is_astray(link)) {
    mongoc_server_description_destroy(mongoc_client_get_handshake_description(
        link->clients[link->route], link->server, NULL, &(bson_error_t){0}));
  }
}

bool occ_link_connect(occ_link *link, bson_error_t *error) {
  unsigned changes = link->driver->changes;
  if (!link->connected || link->changes != changes) {
    revisit(link);
    link->changes = changes;
    link->connected = find_server(link, error) &&
                      (link->has_connection ? shake_hands : open_first_connection)(link, error);
  }
  return link->connected;
}

/* The driver puts its own session's id in every command, and has no call that takes another. But a
 * write in doubt must be repeated under its first id, by any thread of any client. So one session
 * of the driver's carries our ids, each for the length of a send. */
static void swap_id(mongoc_client_session_t *carrier, uint8_t id[OCC_UUID_SIZE]) {
  bson_iter_t field;
  const uint8_t *bytes = NULL;
  uint32_t size = 0;
  if (bson_iter_init_find(&field, mongoc_client_session_get_lsid(carrier), "id")) {
    bson_iter_binary(&field, NULL, &size, &bytes);
  }
  BSON_ASSERT(size == OCC_UUID_SIZE);
  uint8_t former[OCC_UUID_SIZE];
  memcpy(former, bytes, OCC_UUID_SIZE);
  memcpy((uint8_t *)bytes, id, OCC_UUID_SIZE);
  memcpy(id, former, OCC_UUID_SIZE);
}

static bool deliver(occ_link *link, const occ_message *message, occ_exchange *exchange) {
  mongoc_client_t *client = link->clients[link->route];
  mongoc_client_session_t *carrier = link->carriers[link->route];
  bson_t options = BSON_INITIALIZER;
  BSON_APPEND_INT32(&options, "serverId", (int32_t)link->server);
  uint8_t id[OCC_UUID_SIZE];
  if (carrier && mongoc_client_session_append(carrier, &options, NULL) && message->session) {
    memcpy(id, message->session, OCC_UUID_SIZE);
    swap_id(carrier, id);
  } else {
    carrier = NULL;
  }
  /* On a direct connection the driver lets a secondary answer any command but a write. */
  bool ok =
      (message->delivery == OCC_TO_PRIMARY
           ? mongoc_client_write_command_with_opts(client, message->db, message->command, &options,
                                                   &exchange->reply, &exchange->error)
           : mongoc_client_command_with_opts(client, message->db, message->command, NULL, &options,
                                             &exchange->reply, &exchange->error));
  if (carrier) {
    swap_id(carrier, id);
  }
  bson_destroy(&options);
  return ok;
}

void occ_link_send(occ_link *link, const occ_message *message, occ_exchange *exchange) {
  unsigned sends = occ_driver_sends();
  if (message->delivery == OCC_BY_DRIVER) {
    exchange->ok =
        mongoc_client_command_simple(link->clients[link->route], message->db, message->command,
                                     NULL, &exchange->reply, &exchange->error);
  } else {
    exchange->ok = deliver(link, message, exchange);
  }
  exchange->was_sent = occ_driver_sends() != sends;
  link->connected &= exchange->ok;
}

void occ_link_send_to(occ_link *link, occ_route_name route, uint32_t server,
                      const occ_message *message, occ_exchange *exchange) {
  if (link->route != route || link->server != server) {
    link->connected = false;
    link->route = route;
    link->server = server;
  }
  if (link->connected ||
      (has_client(link, route, &exchange->error) && shake_hands(link, &exchange->error))) {
    occ_link_send(link, message, exchange);
  } else {
    bson_init(&exchange->reply);
    exchange->was_sent = exchange->ok = false;
  }
}

occ_session occ_link_number(occ_link *link) {
  if (link->session.number == 0) {
    occ_random_uuid(link->session.id);
  }
  link->session.number += 2;
  return link->session;
}

void occ_link_leave_session(occ_link *link) {
  link->session.number = 0;
}

bool occ_link_has_sessions(const occ_link *link) {
  return !link->standalone && link->carriers[link->route] != NULL;
}

bool occ_link_is_astray(occ_link *link) {
  uint32_t server = link->server;
  return server != 0 && occ_driver_replaced(link->driver, link->route, server);
}
