/* A BSON value with no Lua counterpart: an immutable userdata that holds its bytes as stored. */
#ifndef OCC_CODEC_VALUE_H
#define OCC_CODEC_VALUE_H

#include "codec/base/compat.h"

#include <stdint.h>

#define OCC_VALUE_TYPE "mongo_occ.value"

typedef struct {
  uint32_t size;
  uint8_t type;
  uint8_t bytes[];
} occ_value;

/* Pushes a value, whose bytes the caller fills. */
uint8_t *occ_value_push(lua_State *L, uint8_t type, size_t size);

/* Pushes a value of one of the eight-byte types. */
void occ_value_push64(lua_State *L, uint8_t type, uint64_t bits);

/* Pushes a number where that is exact, and an int64 value elsewhere. */
void occ_push_int64(lua_State *L, int64_t integer);

/* The value at `index`, or NULL for anything else. */
const occ_value *occ_value_test(lua_State *L, int index);

#endif
