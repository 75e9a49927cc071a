/* A delete that starts from a key and a version alone. */
#include "occ/document/key.h"
#include "occ/statement/draft.h"

void occ_write_delete_if(const occ_rules *rules, const occ_target *target, occ_write *write) {
  occ_draft draft;
  occ_draft_begin(&draft, rules, OCC_DELETE, target->key);
  occ_key_filter(target->key, &draft.filter);
  occ_draft_guard(&draft, &target->version);
  if (target->needs_free) {
    occ_draft_require_free(&draft);
  }
  write->statement = occ_draft_end(&draft, NULL);
}
