#include "pool/driver.h"

#include <pthread.h>

#include "bson/fields.h"
#include "bson/keys.h"
#include "pool/fork.h"
#include "pool/platform.h"
#include "pool/setup.h"
#include "pool/uri.h"

/* Server selection cannot be interrupted, so a thread selects in short rounds. */
#define SELECTION_SPELL_MS 500
/* After a broken connection the driver ignores that server until its next heartbeat, unless it has
 * no primary. A silent primary still counts as one, so its successor could go unseen that long. */
#define HEARTBEAT_MS 2000

static _Thread_local unsigned sends;

unsigned occ_driver_sends(void) {
  return sends;
}

static void on_send(const mongoc_apm_command_started_t *event) {
  (void)event;
  sends++;
}

void occ_driver_set_trouble(occ_driver *driver, const bson_error_t *trouble) {
  pthread_mutex_lock(&driver->lock);
  driver->trouble = *trouble;
  pthread_mutex_unlock(&driver->lock);
}

void occ_driver_note_login(occ_driver *driver, const bson_error_t *error) {
  bson_error_t refusal = {0};
  if (error && occ_setup_is_refused_login(error)) {
    refusal = *error;
    occ_setup_advise(driver->uri, &refusal);
  }
  pthread_mutex_lock(&driver->lock);
  driver->refused_login = refusal;
  pthread_mutex_unlock(&driver->lock);
}

/* One that is not awaited may be on a new connection. */
static void on_heartbeat_start(const mongoc_apm_server_heartbeat_started_t *event) {
  if (!mongoc_apm_server_heartbeat_started_get_awaited(event)) {
    occ_fork_hold();
  }
}

static void note_majority(occ_driver *driver, const bson_t *hello) {
  pthread_mutex_lock(&driver->lock);
  if (driver->reads_majority && occ_majority_note_hello(&driver->majority, hello)) {
    bson_error_t trouble = occ_majority_trouble(&driver->majority);
    occ_notices_add(&driver->notices, "majority_lost", "%s", trouble.message);
  }
  pthread_mutex_unlock(&driver->lock);
}

static void on_heartbeat(const mongoc_apm_server_heartbeat_succeeded_t *event) {
  const occ_server_route *route = mongoc_apm_server_heartbeat_succeeded_get_context(event);
  occ_fork_release_after_echo();
  note_majority(route->driver, mongoc_apm_server_heartbeat_succeeded_get_reply(event));
  bson_error_t trouble = {0};
  occ_setup_check_set(route->driver->uri,
                      mongoc_apm_server_heartbeat_succeeded_get_host(event)->host_and_port,
                      mongoc_apm_server_heartbeat_succeeded_get_reply(event), &trouble);
  occ_driver_set_trouble(route->driver, &trouble);
}

static void on_missed_heartbeat(const mongoc_apm_server_heartbeat_failed_t *event) {
  const occ_server_route *route = mongoc_apm_server_heartbeat_failed_get_context(event);
  occ_fork_release();
  bson_error_t trouble;
  mongoc_apm_server_heartbeat_failed_get_error(event, &trouble);
  occ_setup_advise(route->driver->uri, &trouble);
  occ_driver_set_trouble(route->driver, &trouble);
}

static void add_fingerprint(occ_driver *driver, const char *scope, const char *name) {
  size_t used = strlen(driver->fingerprints);
  if (used + strlen(scope) + strlen(name) + 3 <= OCC_FINGERPRINTS_SIZE) {
    bson_snprintf(driver->fingerprints + used, OCC_FINGERPRINTS_SIZE - used, "%s/%s ", scope, name);
  }
}

/* A set is known by its name and members, and a standalone by its process. Routers say nothing. */
static void note_fingerprints(occ_driver *driver, const char *type, const bson_t *hello) {
  const char *set_name = occ_text_field(hello, "setName");
  bson_t view;
  bson_iter_t iter;
  char process[25];
  driver->fingerprints[0] = '\0';
  if (set_name && occ_view_field(hello, "hosts", &view) && bson_iter_init(&iter, &view)) {
    while (bson_iter_next(&iter) && BSON_ITER_HOLDS_UTF8(&iter)) {
      add_fingerprint(driver, set_name, bson_iter_utf8(&iter, NULL));
    }
  } else if (strcmp(type, "Standalone") == 0 && occ_view_field(hello, "topologyVersion", &view) &&
             bson_iter_init_find(&iter, &view, "processId") && BSON_ITER_HOLDS_OID(&iter)) {
    bson_oid_to_string(bson_iter_oid(&iter), process);
    add_fingerprint(driver, "", process);
  } else {
    add_fingerprint(driver, "", type);
  }
  driver->process = occ_hash(driver->fingerprints, strlen(driver->fingerprints));
  driver->has_one_node = strcmp(type, "Standalone") == 0 ||
                         (occ_view_field(hello, "hosts", &view) && bson_count_keys(&view) == 1 &&
                          !bson_has_field(hello, "passives"));
}

static void note_server(occ_server_route *route, const mongoc_server_description_t *server) {
  occ_driver *driver = route->driver;
  const char *type = mongoc_server_description_type(server);
  const bson_t *hello = mongoc_server_description_hello_response(server);
  bson_t hosts;
  if (driver->may_follow && !driver->set_name && occ_view_field(hello, "hosts", &hosts) &&
      bson_count_keys(&hosts) > 1) {
    driver->set_name = bson_strdup(occ_text_field(hello, "setName"));
  }
  bool is_primary = strcmp(type, "RSPrimary") == 0;
  if ((is_primary || strcmp(type, "Mongos") == 0 || strcmp(type, "Standalone") == 0) &&
      route->writable_count < OCC_MOST_WRITABLE) {
    route->writable[route->writable_count++] = mongoc_server_description_id(server);
    const char *me = occ_text_field(hello, "me");
    const char *name = me ? me : mongoc_server_description_host(server)->host_and_port;
    /* Routers stand in for one another, so they go by one name. */
    bson_strncpy(route->primary, strcmp(type, "Mongos") == 0 ? "mongos" : name, OCC_HOST_SIZE);
    note_fingerprints(driver, type, hello);
  }
}

/* A frozen member still looks like the primary on the direct route, so the set's route is asked
 * first. */
static occ_route_name best_route(const occ_driver *driver) {
  const occ_server_route *named = &driver->routes[OCC_ROUTE_NAMED];
  const occ_server_route *set = &driver->routes[OCC_ROUTE_SET];
  bool is_outvoted = set->writable_count > 0 && strcmp(set->primary, named->primary) != 0;
  return driver->set_name && (named->writable_count == 0 || is_outvoted) ? OCC_ROUTE_SET
                                                                         : OCC_ROUTE_NAMED;
}

static void note_primary(occ_driver *driver) {
  const occ_server_route *best = &driver->routes[best_route(driver)];
  if (best->writable_count == 0) {
    return;
  }
  if (driver->primary[0] && strcmp(driver->primary, best->primary) != 0) {
    occ_notices_add(&driver->notices, "primary_changed", "the primary is now %s; it was %s",
                    best->primary, driver->primary);
  } else if (driver->has_lost_primary) {
    occ_notices_add(&driver->notices, "primary_changed", "the primary, %s, is back", best->primary);
  }
  memcpy(driver->primary, best->primary, OCC_HOST_SIZE);
  driver->has_lost_primary = false;
}

void occ_driver_miss_primary(occ_driver *driver) {
  pthread_mutex_lock(&driver->lock);
  if (driver->primary[0] && !driver->has_lost_primary && !driver->refused_login.message[0] &&
      driver->routes[best_route(driver)].writable_count == 0) {
    driver->has_lost_primary = true;
    occ_notices_add(&driver->notices, "primary_lost",
                    "lost the primary, %s; calls wait for one until their timeout",
                    driver->primary);
  }
  pthread_mutex_unlock(&driver->lock);
}

static void on_topology(const mongoc_apm_topology_changed_t *event) {
  occ_server_route *route = mongoc_apm_topology_changed_get_context(event);
  size_t count = 0;
  const mongoc_topology_description_t *topology =
      mongoc_apm_topology_changed_get_new_description(event);
  mongoc_server_description_t **servers = mongoc_topology_description_get_servers(topology, &count);
  /* The driver now starts monitors for whatever it has just found. */
  bool has_threads = occ_threads_available((int)count + 1);
  pthread_mutex_lock(&route->driver->lock);
  route->driver->lacks_threads |= !has_threads;
  route->writable_count = 0;
  for (size_t i = 0; i < count; i++) {
    note_server(route, servers[i]);
  }
  note_primary(route->driver);
  if (route->driver->reads_majority &&
      strstr(mongoc_topology_description_type(topology), "ReplicaSet")) {
    occ_majority_note_members(&route->driver->majority, servers, count);
  }
  pthread_mutex_unlock(&route->driver->lock);
  route->driver->changes++;
  mongoc_server_descriptions_destroy_all(servers, count);
}

static void configure(occ_server_route *route) {
  mongoc_client_pool_set_error_api(route->clients, MONGOC_ERROR_API_VERSION_2);
  mongoc_client_pool_max_size(route->clients, INT32_MAX); /* The threads are the limit. */
  if (route->driver->declares_api) {
    mongoc_server_api_t *api = mongoc_server_api_new(MONGOC_SERVER_API_V1);
    mongoc_client_pool_set_server_api(route->clients, api, NULL);
    mongoc_server_api_destroy(api);
  }
  mongoc_apm_callbacks_t *callbacks = mongoc_apm_callbacks_new();
  mongoc_apm_set_command_started_cb(callbacks, on_send);
  mongoc_apm_set_server_heartbeat_started_cb(callbacks, on_heartbeat_start);
  mongoc_apm_set_server_heartbeat_succeeded_cb(callbacks, on_heartbeat);
  mongoc_apm_set_server_heartbeat_failed_cb(callbacks, on_missed_heartbeat);
  mongoc_apm_set_topology_changed_cb(callbacks, on_topology);
  mongoc_client_pool_set_apm_callbacks(route->clients, callbacks, route);
  mongoc_apm_callbacks_destroy(callbacks);
}

static int count_hosts(const mongoc_uri_t *uri) {
  int count = 0;
  for (const mongoc_host_list_t *host = mongoc_uri_get_hosts(uri); host; host = host->next) {
    count++;
  }
  return count;
}

static void start_route(occ_driver *driver, occ_route_name name, bson_error_t *error) {
  if (!occ_threads_available(BSON_MAX(count_hosts(driver->uri), 1))) {
    bson_set_error(error, 0, 0, "the process may start no more threads; raise its limit");
    occ_driver_set_trouble(driver, error);
    return;
  }
  if (!occ_setup_check_files(driver->uri, error)) {
    occ_driver_set_trouble(driver, error);
    return;
  }
  mongoc_uri_t *uri = mongoc_uri_copy(driver->uri);
  if (name == OCC_ROUTE_SET) {
    mongoc_uri_set_option_as_utf8(uri, MONGOC_URI_REPLICASET, driver->set_name);
  }
  if (!driver->limits_selection) {
    mongoc_uri_set_option_as_int32(uri, MONGOC_URI_SERVERSELECTIONTIMEOUTMS, SELECTION_SPELL_MS);
  }
  if (!mongoc_uri_has_option(uri, MONGOC_URI_HEARTBEATFREQUENCYMS)) {
    mongoc_uri_set_option_as_int32(uri, MONGOC_URI_HEARTBEATFREQUENCYMS, HEARTBEAT_MS);
  }
  occ_server_route *route = &driver->routes[name];
  route->clients = mongoc_client_pool_new_with_error(uri, error);
  if (route->clients) {
    configure(route);
  }
  mongoc_uri_destroy(uri);
}

mongoc_client_t *occ_driver_pop(occ_driver *driver, occ_route_name route, bson_error_t *error) {
  pthread_mutex_lock(&driver->start_lock);
  occ_fork_hold();
  if (!driver->routes[route].clients) {
    start_route(driver, route, error);
  }
  mongoc_client_pool_t *clients = driver->routes[route].clients;
  mongoc_client_t *client = clients ? mongoc_client_pool_pop(clients) : NULL;
  occ_fork_release();
  pthread_mutex_unlock(&driver->start_lock);
  return client;
}

static uint64_t hash_text(const char *text) {
  return text ? occ_hash(text, strlen(text)) : 0;
}

/* From MongoDB 8.0 a standalone answers a majority write before journaling it, even with j=true,
 * so a crash loses it. For w=1 with j=true, which means the same there, it waits. */
static bson_t *write_concern_of(const mongoc_uri_t *uri, bool standalone) {
  mongoc_write_concern_t *concern = mongoc_write_concern_copy(mongoc_uri_get_write_concern(uri));
  if (standalone && mongoc_write_concern_get_wmajority(concern)) {
    mongoc_write_concern_set_w(concern, 1);
    if (!mongoc_write_concern_journal_is_set(concern)) {
      mongoc_write_concern_set_journal(concern, true);
    }
  }
  bson_t *fields = bson_new();
  mongoc_write_concern_append(concern, fields);
  mongoc_write_concern_destroy(concern);
  return fields;
}

occ_driver *occ_driver_new(const mongoc_uri_t *uri, bool declares_api) {
  occ_fork_watch();
  occ_driver *driver = bson_malloc0(sizeof *driver);
  driver->uri = mongoc_uri_copy(uri);
  const char *user = mongoc_uri_get_username(uri);
  driver->user =
      hash_text(mongoc_uri_get_option_as_utf8(uri, MONGOC_URI_TLSCERTIFICATEKEYFILE, ""));
  if (user) {
    driver->user = (hash_text(user) * 31) + hash_text(mongoc_uri_get_auth_source(uri));
  }
  driver->write_concerns[0] = write_concern_of(uri, false);
  driver->write_concerns[1] = write_concern_of(uri, true);
  driver->retries_writes = mongoc_uri_get_option_as_bool(uri, MONGOC_URI_RETRYWRITES, true);
  driver->uses_majority = mongoc_write_concern_get_wmajority(mongoc_uri_get_write_concern(uri));
  driver->waits_for_journal =
      driver->uses_majority && mongoc_uri_get_option_as_bool(uri, MONGOC_URI_JOURNAL, true);
  driver->asked_level = occ_uri_read_level(uri);
  driver->reads_majority = driver->uses_majority || driver->asked_level;
  driver->declares_api = declares_api;
  driver->limits_selection = mongoc_uri_has_option(uri, MONGOC_URI_SERVERSELECTIONTIMEOUTMS);
  driver->may_follow = count_hosts(uri) == 1 && !mongoc_uri_get_replica_set(uri) &&
                       !mongoc_uri_has_option(uri, MONGOC_URI_DIRECTCONNECTION);
  for (size_t i = 0; i < OCC_ROUTES; i++) {
    driver->routes[i].driver = driver;
  }
  pthread_mutex_init(&driver->start_lock, NULL);
  pthread_mutex_init(&driver->lock, NULL);
  occ_notices_init(&driver->notices);
  return driver;
}

void occ_driver_free(occ_driver *driver) {
  pthread_mutex_lock(&driver->lock);
  bool lacks_threads = driver->lacks_threads;
  pthread_mutex_unlock(&driver->lock);
  if (lacks_threads) {
    return; /* The driver would crash as it joins a monitor that never started. */
  }
  for (size_t i = 0; i < OCC_ROUTES; i++) {
    mongoc_client_pool_destroy(driver->routes[i].clients);
  }
  pthread_mutex_destroy(&driver->start_lock);
  pthread_mutex_destroy(&driver->lock);
  occ_notices_destroy(&driver->notices);
  mongoc_uri_destroy(driver->uri);
  bson_destroy(driver->write_concerns[0]);
  bson_destroy(driver->write_concerns[1]);
  bson_free(driver->spare_sessions.data);
  bson_free(driver->set_name);
  bson_free(driver->catalog);
  bson_free(driver);
}

bool occ_driver_has_started(occ_driver *driver) {
  return driver->has_started;
}

bool occ_driver_follows(occ_driver *driver) {
  pthread_mutex_lock(&driver->lock);
  bool follows = driver->set_name != NULL;
  pthread_mutex_unlock(&driver->lock);
  return follows;
}

occ_route_name occ_driver_route(occ_driver *driver) {
  pthread_mutex_lock(&driver->lock);
  occ_route_name route = best_route(driver);
  pthread_mutex_unlock(&driver->lock);
  return route;
}

bool occ_driver_replaced(occ_driver *driver, occ_route_name route, uint32_t server) {
  pthread_mutex_lock(&driver->lock);
  occ_route_name best = best_route(driver);
  const occ_server_route *known = &driver->routes[best];
  bool replaced = known->writable_count > 0;
  for (size_t i = 0; best == route && i < known->writable_count; i++) {
    replaced &= known->writable[i] != server;
  }
  pthread_mutex_unlock(&driver->lock);
  return replaced;
}

bson_error_t occ_driver_trouble(occ_driver *driver) {
  pthread_mutex_lock(&driver->lock);
  bson_error_t trouble = driver->trouble.message[0] ? driver->trouble : driver->refused_login;
  pthread_mutex_unlock(&driver->lock);
  if (occ_descriptors_left() <= 0) {
    bson_set_error(&trouble, 0, 0, "the process is out of file descriptors; raise ulimit -n");
  }
  return trouble;
}

bson_error_t occ_driver_majority_trouble(occ_driver *driver) {
  pthread_mutex_lock(&driver->lock);
  bson_error_t trouble = occ_majority_trouble(&driver->majority);
  pthread_mutex_unlock(&driver->lock);
  return trouble;
}

void occ_driver_fingerprints(occ_driver *driver, char fingerprints[OCC_FINGERPRINTS_SIZE]) {
  pthread_mutex_lock(&driver->lock);
  memcpy(fingerprints, driver->fingerprints, OCC_FINGERPRINTS_SIZE);
  pthread_mutex_unlock(&driver->lock);
}
