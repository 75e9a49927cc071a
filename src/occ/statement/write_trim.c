#include "occ/document/key.h"
#include "occ/document/once.h"
#include "occ/statement/draft.h"

void occ_write_trim(const occ_rules *rules, const bson_t *state, const char *archive,
                    occ_write *write) {
  occ_draft draft;
  bson_t key = BSON_INITIALIZER;
  occ_key_of(state, &key);
  occ_draft_begin(&draft, rules, OCC_UPDATE, &key);
  occ_document_filter(rules, state, &draft.filter);
  occ_once_trim(state, archive, &draft.filter, &draft.change, write->result);
  write->statement = occ_draft_end(&draft, NULL);
  bson_destroy(&key);
}
