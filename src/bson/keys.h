/* Field names: their order, their integer forms, and sets of them. */
#ifndef OCC_BSON_KEYS_H
#define OCC_BSON_KEYS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OCC_INTEGER_TEXT_SIZE = 21 }; /* "-9223372036854775808" and a zero. */

/* Writes a number in decimal, with a final zero, and returns its length. */
size_t occ_format_integer(int64_t number, char text[OCC_INTEGER_TEXT_SIZE]);

/* Reads only what occ_format_integer writes, so not "01", "+1" or "-0". */
bool occ_parse_integer(const char *text, size_t length, int64_t *number);

/* Digits with no leading zero. */
bool occ_key_is_index(const char *key);

/* The order in which the server adds fields: by bytes, but indexes by value. Where an index meets
 * another key that starts with a digit, the server has no consistent order; here the index wins. */
int occ_compare_keys(const char *a, const char *b);

uint64_t occ_hash(const void *bytes, size_t size);

/* A set of borrowed strings, in memory that its user provides. */
typedef struct {
  const char **slots;
  size_t mask;
} occ_keyset;

size_t occ_keyset_size(size_t count);
occ_keyset occ_keyset_init(void *memory, size_t count);

/* The member that equals `key`, or NULL. */
const char *occ_keyset_find(const occ_keyset *set, const char *key);

/* False if an equal key is a member already. */
bool occ_keyset_add(occ_keyset *set, const char *key);

#endif
