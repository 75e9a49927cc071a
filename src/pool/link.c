#include "pool/link.h"

#include "bson/fields.h"
#include "pool/fork.h"
#include "pool/lock.h"
#include "pool/platform.h"
#include "pool/setup.h"

/* Left for the program, and for the driver's monitors. */
#define SPARE_DESCRIPTORS 8

bool occ_server_was_overloaded(const occ_exchange *exchange) {
  return !exchange->ok && mongoc_error_has_label(&exchange->reply, "RetryableError");
}

void occ_link_init(occ_link *link, occ_driver *driver) {
  *link = (occ_link){.driver = driver};
  occ_node_init(&link->clean.node);
}

static const uint8_t *id_of(const mongoc_client_session_t *carrier) {
  bson_iter_t field;
  const uint8_t *bytes = NULL;
  uint32_t size = 0;
  if (bson_iter_init_find(&field, mongoc_client_session_get_lsid(carrier), "id")) {
    bson_iter_binary(&field, NULL, &size, &bytes);
  }
  BSON_ASSERT(size == OCC_UUID_SIZE);
  return bytes;
}

void occ_link_destroy(occ_link *link) {
  occ_lock();
  occ_sessions_retire(&link->clean, &link->driver->spare_sessions);
  for (size_t i = 0; i < OCC_ROUTES; i++) {
    /* The driver ends its own sessions, except those that have met a broken connection. */
    if (link->carriers[i] && mongoc_client_session_get_dirty(link->carriers[i])) {
      occ_sessions_return(&link->driver->spare_sessions, id_of(link->carriers[i]));
    }
  }
  occ_unlock();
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
    link->driver->is_unrouted = !link->routed;
    link->balanced = strcmp(type, "LoadBalancer") == 0;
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
  occ_fork_hold();
  mongoc_server_description_t *handshake = mongoc_client_get_handshake_description(
      link->clients[link->route], link->server, NULL, error);
  bool connected = handshake != NULL;
  occ_driver_note_login(link->driver, connected ? NULL : error);
  if (connected) {
    const bson_t *hello = mongoc_server_description_hello_response(handshake);
    link->wire_version = (int)occ_number_field(hello, "maxWireVersion");
    connected = occ_setup_check_age(link->wire_version, error);
  }
  mongoc_server_description_destroy(handshake);
  if (connected && !link->carriers[link->route]) {
    start_carrier(link);
  }
  occ_fork_release();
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

/* After a broken connection the driver avoids the server until its monitor's next check, up to half
 * a second later. A new connection's handshake gives it the same news at once. */
static void revisit(occ_link *link) {
  if (link->server != 0 && link->has_connection && !occ_link_is_astray(link)) {
    occ_fork_hold();
    mongoc_server_description_destroy(mongoc_client_get_handshake_description(
        link->clients[link->route], link->server, NULL, &(bson_error_t){0}));
    occ_fork_release();
  }
}

bool occ_link_connect(occ_link *link, bson_error_t *error) {
  unsigned changes = link->driver->changes;
  if (!link->connected || link->changes != changes) {
    revisit(link);
    link->changes = changes;
    link->connected = find_server(link, error) &&
                      (link->has_connection ? shake_hands : open_first_connection)(link, error);
    link->process = link->driver->process;
  }
  return link->connected;
}

/* The driver gives no session while it knows no server with data, as after a broken connection.
 * Without one, a write would have no ticket, and a repeat would be taken for a new write. */
bool occ_link_connect_to_write(occ_link *link, bson_error_t *error) {
  if (occ_link_connect(link, error) && !link->standalone && !occ_link_has_sessions(link)) {
    link->connected = false;
    bson_set_error(error, 0, 0, "the server is not primary, or gives no sessions");
  }
  return link->connected;
}

/* The driver puts its own session's id in every command, and has no call that takes another. But a
 * write in doubt must be repeated under its first id, by any thread of any client. So one session
 * of the driver's carries our ids, each for the length of a send. */
static void swap_id(mongoc_client_session_t *carrier, uint8_t id[OCC_UUID_SIZE]) {
  const uint8_t *bytes = id_of(carrier);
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

static void keep_session(const uint8_t *id) {
  occ_lock();
  occ_sessions_keep(id);
  occ_unlock();
}

/* A numbered write under another link's session is a repeat. Like one that got no reply, it may
 * reach the server after its call has ended. */
void occ_link_send(occ_link *link, const occ_message *message, occ_exchange *exchange) {
  bool is_own = message->session && memcmp(message->session, link->session.id, OCC_UUID_SIZE) == 0;
  if (message->session && !is_own && bson_has_field(message->command, "txnNumber")) {
    keep_session(message->session);
  }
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
  if (is_own && !exchange->ok && !bson_has_field(&exchange->reply, "ok")) {
    keep_session(message->session);
  }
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
    occ_session_uuid(link->session.id);
    occ_sessions_begin(&link->clean, link->session.id);
  }
  link->session.number++;
  return link->session;
}

void occ_link_leave_session(occ_link *link) {
  link->session.number = 0;
  occ_node_leave(&link->clean.node);
}

void occ_link_end_sessions(occ_driver *driver) {
  const occ_bytes *ids = &driver->spare_sessions;
  if (ids->length == 0) {
    return;
  }
  bson_t command = BSON_INITIALIZER;
  bson_t list;
  bson_t entry;
  BSON_APPEND_ARRAY_BEGIN(&command, "endSessions", &list);
  for (size_t at = 0; at < ids->length; at += OCC_UUID_SIZE) {
    occ_begin_element(&list, at / OCC_UUID_SIZE, &entry);
    BSON_APPEND_BINARY(&entry, "id", BSON_SUBTYPE_UUID, ids->data + at, OCC_UUID_SIZE);
    bson_append_document_end(&list, &entry);
  }
  bson_append_array_end(&command, &list);

  occ_link link;
  occ_link_init(&link, driver);
  if (occ_link_connect(&link, &(bson_error_t){0})) {
    occ_exchange exchange;
    occ_link_send(&link, &(occ_message){"admin", &command, OCC_AS_GIVEN, NULL}, &exchange);
    bson_destroy(&exchange.reply);
  }
  occ_link_destroy(&link);
  bson_destroy(&command);
}

bool occ_link_has_sessions(const occ_link *link) {
  return !link->standalone && link->carriers[link->route] != NULL;
}

bool occ_link_is_astray(occ_link *link) {
  uint32_t server = link->server;
  return server != 0 && occ_driver_replaced(link->driver, link->route, server);
}
