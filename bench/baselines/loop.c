/* The retry loop in plain C on libmongoc. bench/harness/team.lua has the protocol. */
#include <mongoc/mongoc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define TIMEOUT 15

typedef struct {
  const char *database;
  bool only_reads;
  double base, cap, start, stop;
} Order;

typedef struct {
  long in_time, successes, failures, retries;
  double slowest;
} Tally;

typedef struct {
  const Order *order;
  int32_t id;
  pthread_t thread;
  mongoc_client_t *client;
  mongoc_collection_t *players;
  bson_t *key, *only_one;
  unsigned short seed[3];
  Tally tally;
} Writer;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void sleep_for(double seconds) {
  if (seconds > 0) {
    struct timespec time = {.tv_sec = (time_t)seconds};
    time.tv_nsec = (long)((seconds - (double)time.tv_sec) * 1e9);
    nanosleep(&time, NULL);
  }
}

static _Noreturn void die(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static int32_t number(const bson_t *doc, const char *field) {
  bson_iter_t iter;
  if (!bson_iter_init_find(&iter, doc, field)) {
    die("a field is missing");
  }
  return (int32_t)bson_iter_as_int64(&iter);
}

static bool write_if(const Writer *writer, int32_t version, int32_t gold) {
  bson_t *guard = BCON_NEW("_id", BCON_INT32(writer->id), "version", BCON_INT32(version));
  bson_t *update =
      BCON_NEW("$set", "{", "gold", BCON_INT32(gold), "version", BCON_INT32(version + 1), "}");
  bson_t reply;
  bson_error_t error;
  if (!mongoc_collection_update_one(writer->players, guard, update, NULL, &reply, &error)) {
    die(error.message);
  }
  bool matched = number(&reply, "matchedCount") == 1;
  bson_destroy(&reply);
  bson_destroy(update);
  bson_destroy(guard);
  return matched;
}

static bool attempt(const Writer *writer) {
  mongoc_cursor_t *cursor =
      mongoc_collection_find_with_opts(writer->players, writer->key, writer->only_one, NULL);
  const bson_t *player = NULL;
  if (!mongoc_cursor_next(cursor, &player)) {
    bson_error_t error;
    die(mongoc_cursor_error(cursor, &error) ? error.message : "the player is missing");
  }
  if (number(player, "_id") != writer->id) {
    die("another player was read");
  }
  int32_t version = number(player, "version");
  int32_t gold = number(player, "gold");
  mongoc_cursor_destroy(cursor);
  return writer->order->only_reads || write_if(writer, version, gold + 1);
}

static bool call(Writer *writer, double deadline) {
  double ceiling = writer->order->base, cap = writer->order->cap;
  while (!attempt(writer)) {
    if (now() >= deadline) {
      return false;
    }
    sleep_for(erand48(writer->seed) * (ceiling < cap ? ceiling : cap));
    ceiling *= 2;
    writer->tally.retries++;
  }
  return true;
}

static void add(Tally *sum, Tally part) {
  sum->in_time += part.in_time;
  sum->successes += part.successes;
  sum->failures += part.failures;
  sum->retries += part.retries;
  sum->slowest = part.slowest > sum->slowest ? part.slowest : sum->slowest;
}

static void *run(void *argument) {
  Writer *writer = argument;
  const Order *order = writer->order;
  writer->players = mongoc_client_get_collection(writer->client, order->database, "players");
  writer->key = BCON_NEW("_id", BCON_INT32(writer->id));
  writer->only_one = BCON_NEW("limit", BCON_INT32(1), "singleBatch", BCON_BOOL(true));
  for (size_t i = 0; i < 3; i++) {
    writer->seed[i] = (unsigned short)random();
  }

  sleep_for(order->start - now());
  double began = now();
  while (began < order->stop) {
    bool ok = call(writer, began + TIMEOUT);
    double ended = now();
    add(&writer->tally, (Tally){.in_time = ok && ended <= order->stop,
                                .successes = ok,
                                .failures = !ok,
                                .slowest = ended - began});
    began = ended;
  }

  bson_destroy(writer->only_one);
  bson_destroy(writer->key);
  mongoc_collection_destroy(writer->players);
  return NULL;
}

/* A lone caller needs neither a thread nor a pool, and is not made to pay for them. */
static Tally run_alone(const Order *order, mongoc_client_t *client) {
  Writer writer = {.order = order, .id = 1, .client = client};
  run(&writer);
  return writer.tally;
}

static Tally run_on_threads(const Order *order, mongoc_client_pool_t *pool, int32_t count) {
  Writer *writers = bson_malloc0((size_t)count * sizeof *writers);
  mongoc_client_pool_max_size(pool, (uint32_t)count);
  for (int32_t i = 0; i < count; i++) {
    writers[i] = (Writer){.order = order, .id = i + 1, .client = mongoc_client_pool_pop(pool)};
    if (pthread_create(&writers[i].thread, NULL, run, &writers[i]) != 0) {
      die("a thread did not start");
    }
  }
  Tally sum = {0};
  for (int32_t i = 0; i < count; i++) {
    pthread_join(writers[i].thread, NULL);
    mongoc_client_pool_push(pool, writers[i].client);
    add(&sum, writers[i].tally);
  }
  bson_free(writers);
  return sum;
}

int main(int argc, char **argv) {
  if (argc < 4) {
    die("usage: loop URI BASE CAP [modify|get]");
  }
  mongoc_init();
  srandom((unsigned)getpid());
  mongoc_client_t *client = mongoc_client_new(argv[1]);
  if (!client) {
    die("the URI is malformed");
  }
  const mongoc_uri_t *uri = mongoc_client_get_uri(client);
  mongoc_client_pool_t *pool = mongoc_client_pool_new(uri);
  Order order = {
      .database = mongoc_uri_get_database(uri),
      .only_reads = argc > 4 && strcmp(argv[4], "get") == 0,
      .base = strtod(argv[2], NULL),
      .cap = strtod(argv[3], NULL),
  };

  setvbuf(stdout, NULL, _IOLBF, 0);
  printf("ready libmongoc %s\n", mongoc_get_version());
  char line[128];
  while (fgets(line, sizeof line, stdin)) {
    char *rest = NULL;
    order.start = strtod(line, &rest);
    order.stop = strtod(rest, &rest);
    int32_t callers = (int32_t)strtol(rest, NULL, 10);
    Tally sum = callers == 1 ? run_alone(&order, client) : run_on_threads(&order, pool, callers);
    printf("%ld %ld %ld %ld %f\n", sum.in_time, sum.successes, sum.failures, sum.retries,
           sum.slowest);
  }

  mongoc_client_pool_destroy(pool);
  mongoc_client_destroy(client);
  mongoc_cleanup();
  return 0;
}
