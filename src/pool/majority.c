#include "pool/majority.h"

#include "bson/fields.h"
#include "pool/platform.h"

/* The majority is stuck if it has not moved for this long, with writes waiting. */
#define STANDSTILL 1.9
/* Or if it is this many seconds behind. An idle primary writes every ten. */
#define FAR_BEHIND 30

#define EFFECT "so writes wait, and reads do not see them"

static int count_listed(const bson_t *hello, const char *name) {
  bson_t list;
  return occ_view_field(hello, name, &list) ? (int)bson_count_keys(&list) : 0;
}

static uint64_t time_at(const bson_t *hello, const char *path) {
  bson_iter_t root;
  bson_iter_t field;
  uint32_t seconds = 0;
  uint32_t increment = 0;
  if (bson_iter_init(&root, hello) && bson_iter_find_descendant(&root, path, &field)) {
    bson_iter_timestamp(&field, &seconds, &increment);
  }
  return (uint64_t)seconds << 32 | increment;
}

static bool is_from_primary(const bson_t *hello) {
  return occ_flag_field(hello, "isWritablePrimary") || occ_flag_field(hello, "ismaster");
}

bool occ_majority_note_hello(occ_majority *majority, const bson_t *hello) {
  if (!is_from_primary(hello) ||
      count_listed(hello, "hosts") + count_listed(hello, "passives") < 2) {
    return false;
  }
  uint64_t point = time_at(hello, "lastWrite.majorityOpTime.ts");
  uint64_t newest = time_at(hello, "lastWrite.opTime.ts");
  double now = occ_now();
  bool has_moved = point != majority->point;
  if (has_moved || majority->behind_since == 0) {
    majority->behind_since = point < newest ? now : 0;
  }
  /* A new primary can be far ahead for a moment, so only a first look goes by the distance. */
  bool is_far = majority->point == 0 && point != 0 && (newest >> 32) > (point >> 32) + FAR_BEHIND;
  bool was_stuck = majority->is_stuck;
  majority->is_stuck = is_far || (was_stuck && !has_moved) ||
                       (majority->behind_since != 0 && now - majority->behind_since > STANDSTILL);
  majority->point = point;
  return majority->is_stuck && !was_stuck;
}

void occ_majority_note_members(occ_majority *majority, mongoc_server_description_t **servers,
                               size_t count) {
  majority->reachable = majority->needed = 0;
  for (size_t i = 0; i < count; i++) {
    const char *type = mongoc_server_description_type(servers[i]);
    const bson_t *hello = mongoc_server_description_hello_response(servers[i]);
    bool is_primary = strcmp(type, "RSPrimary") == 0;
    majority->reachable += is_primary || strcmp(type, "RSSecondary") == 0;
    int arbiters = is_primary ? count_listed(hello, "arbiters") : 0;
    if (arbiters > 0) {
      majority->storing = count_listed(hello, "hosts") + count_listed(hello, "passives");
      majority->needed = BSON_MIN(((majority->storing + arbiters) / 2) + 1, majority->storing);
    }
  }
}

bson_error_t occ_majority_trouble(const occ_majority *majority) {
  bson_error_t trouble = {0};
  if (majority->reachable < majority->needed) {
    bson_set_error(&trouble, 0, 0,
                   "the replica set has no majority: only %d of its %d members with data can be"
                   " reached, and an arbiter stores nothing, " EFFECT,
                   majority->reachable, majority->storing);
  } else if (majority->is_stuck) {
    bson_set_error(&trouble, 0, 0,
                   "the replica set has no majority: too few secondaries are copying the primary's"
                   " writes, " EFFECT);
  }
  return trouble;
}
