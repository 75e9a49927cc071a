#include "pool/sessions.h"

/* What one endSessions takes. Any more are left to expire. */
enum { MOST_SPARES = 10000 };

/* Of all pools, since a write in doubt can be repeated through another. */
static occ_node clean = {&clean, &clean};

void occ_sessions_begin(occ_clean_session *session, const uint8_t id[OCC_UUID_SIZE]) {
  memcpy(session->id, id, OCC_UUID_SIZE);
  occ_list_add(&clean, &session->node);
}

void occ_sessions_keep(const uint8_t id[OCC_UUID_SIZE]) {
  for (occ_node *node = clean.next; node != &clean; node = node->next) {
    if (memcmp(OCC_ITEM(node, occ_clean_session, node)->id, id, OCC_UUID_SIZE) == 0) {
      occ_node_leave(node);
      return;
    }
  }
}

void occ_sessions_retire(occ_clean_session *session, occ_bytes *spares) {
  if (!occ_node_is_alone(&session->node)) {
    occ_node_leave(&session->node);
    occ_sessions_return(spares, session->id);
  }
}

void occ_sessions_take(occ_bytes *spares, uint8_t id[OCC_UUID_SIZE]) {
  if (spares->length == 0) {
    occ_session_uuid(id);
  } else {
    spares->length -= OCC_UUID_SIZE;
    memcpy(id, spares->data + spares->length, OCC_UUID_SIZE);
  }
}

void occ_sessions_return(occ_bytes *spares, const uint8_t id[OCC_UUID_SIZE]) {
  if (spares->length / OCC_UUID_SIZE < MOST_SPARES) {
    occ_bytes_add(spares, id, OCC_UUID_SIZE);
  }
}
