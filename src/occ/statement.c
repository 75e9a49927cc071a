#include "occ/statement.h"

#include "bson/fields.h"

/* Fields are found by their place, not their name: a statement is read on every write's hot path.
 */
static void pack_part(bson_t *packed, const bson_t *part) {
  if (part) {
    bson_append_document(packed, "", 0, part);
  } else {
    bson_append_null(packed, "", 0);
  }
}

void occ_statement_pack(const occ_statement *statement, bson_t *packed) {
  bson_append_utf8(packed, "", 0, statement->db, -1);
  bson_append_utf8(packed, "", 0, statement->collection, -1);
  bson_append_int32(packed, "", 0, (int32_t)statement->action);
  bson_append_int32(packed, "", 0, (int32_t)statement->returning);
  bson_append_bool(packed, "", 0, statement->miss_is_final);
  pack_part(packed, statement->filter);
  pack_part(packed, statement->change);
  pack_part(packed, statement->receipt);
  pack_part(packed, statement->undo_filter);
  pack_part(packed, statement->undo);
}

static const bson_iter_t *advance(bson_iter_t *iter) {
  bson_iter_next(iter);
  return iter;
}

static const bson_t *unpack_part(bson_iter_t *iter, bson_t *view) {
  return occ_view(advance(iter), view) ? view : NULL;
}

const occ_statement *occ_statement_unpack(const bson_t *packed, occ_statement_reader *reader) {
  occ_statement *statement = &reader->statement;
  bson_iter_t iter;
  bson_iter_init(&iter, packed);
  statement->db = bson_iter_utf8(advance(&iter), NULL);
  statement->collection = bson_iter_utf8(advance(&iter), NULL);
  statement->action = (occ_action)bson_iter_int32(advance(&iter));
  statement->returning = (occ_returning)bson_iter_int32(advance(&iter));
  statement->miss_is_final = bson_iter_bool(advance(&iter));
  statement->filter = unpack_part(&iter, &reader->filter);
  statement->change = unpack_part(&iter, &reader->change);
  statement->receipt = unpack_part(&iter, &reader->receipt);
  statement->undo_filter = unpack_part(&iter, &reader->undo_filter);
  statement->undo = unpack_part(&iter, &reader->undo);
  return statement;
}

bool occ_statement_batches(const occ_statement *statement) {
  return (statement->action == OCC_INSERT || statement->action == OCC_UPDATE) &&
         statement->returning == OCC_RETURN_NOTHING;
}
