/* How one collection is guarded. The pointers borrow from the settings that it was read from. */
#ifndef OCC_OCC_RULES_H
#define OCC_OCC_RULES_H

#include <bson/bson.h>

#define OCC_RECEIPTS_FIELD "_occ"
#define OCC_MAX_SHARD_FIELDS 32

typedef enum { OCC_COUNTER, OCC_TIMESTAMP, OCC_DATE, OCC_UUID } occ_version_type;
/* What a write from a state must find as it was, beside the version. */
typedef enum { OCC_GUARDS_VERSION, OCC_GUARDS_CHANGES, OCC_GUARDS_DOCUMENT } occ_guard;

typedef struct {
  const char *db;
  const char *collection;
  const char *field;
  occ_version_type type;
  int64_t start;
  bool has_start;   /* Otherwise a counter starts at random. */
  bool has_id_type; /* `types` names `_id`. */
  bool needs_id;    /* `_id` is declared another type than the object id that would be made. */
  occ_guard guard;
  uint32_t receipts;
  const uint8_t *where_options;                       /* BSON that holds the collation, or NULL. */
  const uint8_t *scope;                               /* See scope.h. */
  const char *shard_fields[OCC_MAX_SHARD_FIELDS + 1]; /* Ends with NULL. */
} occ_rules;

/* `settings` has been checked by the Lua layer, and has the names of the fields above. */
void occ_rules_read(occ_rules *rules, const bson_t *settings);

const char *occ_version_type_name(occ_version_type type);

/* Whether a path is `_id`, the version or the receipts, or leads into one of them. */
bool occ_rules_own_path(const occ_rules *rules, const char *path);

#endif
