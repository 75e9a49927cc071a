#include "occ/send/read_level.h"

bool occ_reads_documents(const bson_t *command) {
  static const char *const names[] = {"find", "aggregate", "count", "distinct"};
  bson_iter_t first;
  if (bson_iter_init(&first, command) && bson_iter_next(&first) && BSON_ITER_HOLDS_UTF8(&first)) {
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
      if (strcmp(bson_iter_key(&first), names[i]) == 0) {
        return true;
      }
    }
  }
  return false;
}

void occ_append_asked_level(const occ_link *link, bson_t *command) {
  const char *level = link->driver->asked_level;
  if (level && occ_reads_documents(command) && !bson_has_field(command, "readConcern")) {
    BCON_APPEND(command, "readConcern", "{", "level", link->standalone ? "majority" : level, "}");
  }
}
