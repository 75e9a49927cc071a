#include "pool/notices.h"

#include <stdarg.h>
#include <stdatomic.h>

static atomic_uint in_process;

void occ_notices_init(occ_notices *notices) {
  pthread_mutex_init(&notices->lock, NULL);
  notices->count = notices->logged = 0;
}

void occ_notices_destroy(occ_notices *notices) {
  pthread_mutex_destroy(&notices->lock);
}

void occ_notices_add(occ_notices *notices, const char *kind, const char *format, ...) {
  occ_notice added = {.kind = kind};
  va_list arguments;
  va_start(arguments, format);
  bson_vsnprintf(added.message, sizeof added.message, format, arguments);
  va_end(arguments);
  pthread_mutex_lock(&notices->lock);
  notices->latest[notices->count++ % OCC_NOTICES_KEPT] = added;
  pthread_mutex_unlock(&notices->lock);
  in_process++;
}

uint64_t occ_notices_end(occ_notices *notices) {
  pthread_mutex_lock(&notices->lock);
  uint64_t end = notices->count;
  pthread_mutex_unlock(&notices->lock);
  return end;
}

bool occ_notices_take(occ_notices *notices, uint64_t *place, occ_notice *taken) {
  pthread_mutex_lock(&notices->lock);
  uint64_t unread = BSON_MIN(notices->count - *place, OCC_NOTICES_KEPT);
  if (unread > 0) {
    *taken = notices->latest[(notices->count - unread) % OCC_NOTICES_KEPT];
    *place = notices->count - unread + 1;
  }
  pthread_mutex_unlock(&notices->lock);
  return unread > 0;
}

unsigned occ_notices_in_process(void) {
  return in_process;
}
