#include "occ/send/bulk.h"

#include "bson/fields.h"
#include "occ/send/classify.h"
#include "occ/send/find.h"

enum { MONGODB_8_0 = 25 };

bool occ_has_bulk_write(const occ_link *link) {
  return link->wire_version >= MONGODB_8_0;
}

static void build(const occ_statement *const *statements, size_t count, bson_t *command) {
  BSON_APPEND_INT32(command, "bulkWrite", 1);
  bson_t list;
  bson_t entry;
  BSON_APPEND_ARRAY_BEGIN(command, "ops", &list);
  for (size_t i = 0; i < count; i++) {
    occ_begin_element(&list, i, &entry);
    BSON_APPEND_INT32(&entry, "update", 0);
    occ_append_bytes(&entry, "filter", statements[i]->filter, BSON_TYPE_DOCUMENT);
    occ_append_bytes(&entry, "updateMods", statements[i]->change, BSON_TYPE_DOCUMENT);
    occ_statement_append_options(statements[i], &entry);
    bson_append_document_end(&list, &entry);
  }
  bson_append_array_end(command, &list);
  char *place = bson_strdup_printf("%s.%s", statements[0]->db, statements[0]->collection);
  BCON_APPEND(command, "nsInfo", "[", "{", "ns", BCON_UTF8(place), "}", "]", "ordered",
              BCON_BOOL(false));
  bson_free(place);
}

/* Only large refusals need a second batch. False if one could not be fetched. */
static bool collect(const occ_sending *sending, const bson_t *reply, occ_bytes *entries) {
  occ_batch batch;
  bool has_batch = occ_take_batch(reply, &batch, entries);
  const uint8_t *session = sending->session.number != 0 ? sending->session.id : NULL;
  while (has_batch && batch.id != 0) {
    bson_t *more = BCON_NEW("getMore", BCON_INT64(batch.id), "collection", "$cmd.bulkWrite");
    occ_exchange exchange;
    occ_link_send(sending->link, &(occ_message){"admin", more, OCC_AS_GIVEN, session}, &exchange);
    has_batch = occ_take_batch(&exchange.reply, &batch, entries);
    bson_destroy(&exchange.reply);
    bson_destroy(more);
  }
  return has_batch;
}

void occ_bulk_write(const occ_sending *sending, const occ_statement *const *statements,
                    size_t count, occ_outcome *outcomes) {
  bson_t command = BSON_INITIALIZER;
  build(statements, count, &command);
  occ_append_places(sending, count, &command);
  occ_exchange exchange;
  occ_send_command(sending, "admin", &command, &exchange);
  occ_bytes entries = {0};
  bool is_whole = collect(sending, &exchange.reply, &entries);
  occ_classify_bulk(sending->link, &exchange, &entries, is_whole, outcomes, count);
  bson_free(entries.data);
  bson_destroy(&exchange.reply);
  bson_destroy(&command);
}
