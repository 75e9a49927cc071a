#include "occ/document/rules.h"

#include "bson/fields.h"

static const char *const type_names[] = {"counter", "timestamp", "date", "uuid", NULL};
static const char *const guard_names[] = {"version", "changes", "document", NULL};

static int place_of(const char *name, const char *const *names) {
  int place = 0;
  while (names[place + 1] && strcmp(name, names[place]) != 0) {
    place++;
  }
  return place;
}

const char *occ_version_type_name(occ_version_type type) {
  return type_names[type];
}

void occ_rules_read(occ_rules *rules, const bson_t *settings) {
  *rules = (occ_rules){
      .db = occ_text_field(settings, "db"),
      .collection = occ_text_field(settings, "collection"),
      .field = occ_text_field(settings, "field"),
      .start = occ_number_field(settings, "start"),
      .has_start = bson_has_field(settings, "start"),
      .has_id_type = bson_has_field(settings, "has_id_type"),
      .needs_id = bson_has_field(settings, "needs_id"),
      .type = (occ_version_type)place_of(occ_text_field(settings, "type"), type_names),
      .guard = (occ_guard)place_of(occ_text_field(settings, "guard"), guard_names),
      .receipts = (uint32_t)occ_number_field(settings, "receipts"),
  };
  bson_t options;
  if (occ_view_field(settings, "where_options", &options)) {
    rules->where_options = bson_get_data(&options);
  }
  bson_t names;
  bson_iter_t name;
  if (occ_view_field(settings, "shard_fields", &names) && bson_iter_init(&name, &names)) {
    for (int i = 0; i < OCC_MAX_SHARD_FIELDS && bson_iter_next(&name); i++) {
      rules->shard_fields[i] = bson_iter_utf8(&name, NULL);
    }
  }
}

static bool leads_into(const char *path, const char *field) {
  size_t length = strlen(field);
  return strncmp(path, field, length) == 0 && (path[length] == '\0' || path[length] == '.');
}

bool occ_rules_own_path(const occ_rules *rules, const char *path) {
  return leads_into(path, "_id") || leads_into(path, rules->field) ||
         leads_into(path, OCC_RECEIPTS_FIELD);
}
