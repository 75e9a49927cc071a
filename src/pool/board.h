/* A board that every Lua state of a process reads and writes. An entry is a name and a moment, and
 * counts as missing once that moment has passed. */
#ifndef OCC_POOL_BOARD_H
#define OCC_POOL_BOARD_H

#include <bson/bson.h>

/* 0 if it is missing. */
double occ_board_get(const char *name);
/* With `if_missing`, false where there is such an entry already. */
bool occ_board_put(const char *name, double moment, bool if_missing);
/* Appends a field for each entry that starts with `prefix`, named by the rest of its name. */
void occ_board_list(const char *prefix, bson_t *found);

#endif
