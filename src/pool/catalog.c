#include "pool/catalog.h"

#include "pool/platform.h"

/* A collection can be dropped and made again. */
#define KEPT_FOR 60.0

enum { SLOTS = 251 };

struct occ_catalog {
  uint64_t collection;
  occ_storage storage;
  double until;
};

occ_storage occ_catalog_find(occ_driver *driver, uint64_t collection) {
  pthread_mutex_lock(&driver->lock);
  const struct occ_catalog *entry = driver->catalog ? &driver->catalog[collection % SLOTS] : NULL;
  bool found = entry && entry->collection == collection && occ_now() < entry->until;
  occ_storage storage = found ? entry->storage : OCC_UNSEEN;
  pthread_mutex_unlock(&driver->lock);
  return storage;
}

void occ_catalog_note(occ_driver *driver, uint64_t collection, occ_storage storage) {
  pthread_mutex_lock(&driver->lock);
  if (!driver->catalog) {
    driver->catalog = bson_malloc0(SLOTS * sizeof *driver->catalog);
  }
  driver->catalog[collection % SLOTS] =
      (struct occ_catalog){collection, storage, occ_now() + KEPT_FOR};
  pthread_mutex_unlock(&driver->lock);
}
