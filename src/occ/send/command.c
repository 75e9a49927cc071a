#include "occ/send/command.h"

#include <math.h>

#include "bson/fields.h"
#include "pool/platform.h"

/* Keeps a repeat from blocking its thread for ever where there is no majority. */
#define MAJORITY_WAIT_MS 10000

void occ_append_time_limit(bson_t *command, double deadline) {
  double milliseconds = ceil((deadline - occ_now()) * 1000);
  if (milliseconds < INT32_MAX && !bson_has_field(command, "maxTimeMS")) {
    BSON_APPEND_INT32(command, "maxTimeMS", (int32_t)fmax(milliseconds, 1));
  }
}

void occ_append_write_concern(const occ_link *link, bool needs_majority, bson_t *command) {
  if (needs_majority && !link->driver->uses_majority) {
    BCON_APPEND(command, "writeConcern", "{", "w", "majority", "wtimeout",
                BCON_INT32(MAJORITY_WAIT_MS), "}");
  } else {
    bson_concat(command, link->driver->write_concerns[link->standalone]);
  }
}

void occ_append_places(const occ_sending *sending, size_t count, bson_t *command) {
  if (!sending->places) {
    return;
  }
  bson_t list;
  BSON_APPEND_ARRAY_BEGIN(command, "stmtIds", &list);
  for (uint32_t added = 0; added < count;) {
    int32_t place = sending->places[added];
    occ_push(&list, &added, &(bson_value_t){.value_type = BSON_TYPE_INT32, .value.v_int32 = place});
  }
  bson_append_array_end(command, &list);
}

void occ_send_command(const occ_sending *sending, const char *db, bson_t *command,
                      occ_exchange *exchange) {
  occ_link *link = sending->link;
  bool is_numbered = sending->session.number != 0;
  if (is_numbered) {
    BSON_APPEND_INT64(command, "txnNumber", sending->session.number);
  }
  if (sending->transaction == OCC_STARTS_TRANSACTION) {
    BCON_APPEND(command, "startTransaction", BCON_BOOL(true), "readConcern", "{", "level",
                link->driver->reads_majority ? "majority" : "local", "}");
  }
  if (sending->transaction != OCC_NO_TRANSACTION) {
    BSON_APPEND_BOOL(command, "autocommit", false);
  } else if (!bson_has_field(command, "writeConcern")) {
    occ_append_write_concern(link, false, command);
  }
  /* A standalone has no locks to wait for, and only its reply can say what became of a write. */
  if (!link->standalone) {
    occ_append_time_limit(command, sending->deadline);
  }
  occ_message message = {db, command, OCC_AS_GIVEN, is_numbered ? sending->session.id : NULL};
  occ_link_send(link, &message, exchange);
  bson_t token;
  if (sending->recovery_token && occ_view_field(&exchange->reply, "recoveryToken", &token)) {
    sending->recovery_token->length = 0;
    occ_bytes_add(sending->recovery_token, bson_get_data(&token), token.len);
  }
}
