/* Remembers for a while which collections are clustered. There a list of ids needs another filter.
 */
#ifndef OCC_POOL_CATALOG_H
#define OCC_POOL_CATALOG_H

#include "pool/driver.h"

typedef enum { OCC_UNSEEN, OCC_INDEXED, OCC_CLUSTERED } occ_storage;

/* `collection` is a hash of its full name. */
occ_storage occ_catalog_find(occ_driver *driver, uint64_t collection);
void occ_catalog_note(occ_driver *driver, uint64_t collection, occ_storage storage);

#endif
