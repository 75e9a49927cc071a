/* The fields of a document: the keys that its shape has, in that order, then the others, sorted. */
#include "bson/keys.h"
#include "codec/base/number.h"
#include "codec/decode/decode.h"
#include "codec/encode/encoder.h"

#include <stdlib.h>

/* Replaces the top of the stack with the member that a field name stands for. A map may hold "7" in
 * place of 7. */
static bool look_up(lua_State *L, int table, const char *name, size_t length, bool is_map) {
  lua_pop(L, 1);
  occ_push_key(L, name, length, is_map);
  lua_rawget(L, table);
  return !lua_isnil(L, -1) || (is_map && look_up(L, table, name, length, false));
}

/* The stack index of a member's value, or 0. One that is not held goes to `slot`, the top. */
static inline int find_member(lua_State *L, const occ_table *table, const occ_place *member,
                              int slot) {
  const char *name = member->key;
  size_t length = member->key_length;
  if (table->members == NULL) {
    return look_up(L, table->contents, name, length, member->parent->match.is_map) ? slot : 0;
  }
  for (const occ_member *at = table->members; at < table->members + table->count; at++) {
    if (at->length == length && occ_same_short(at->name, name, length)) {
      return at->value;
    }
  }
  return 0;
}

static int push_slot(lua_State *L) {
  lua_pushnil(L);
  return lua_gettop(L);
}

/* The stored fields keep step with the hints unless the table came from elsewhere. */
static bool read_stored(occ_reader *reader, const char *hidden, const char *key, occ_field *field) {
  while (occ_read(reader, field)) {
    if (hidden == NULL || strcmp(field->key, hidden) != 0) {
      return strcmp(field->key, key) == 0;
    }
  }
  return false;
}

static bool write_shadowed(occ_encoder *e, const occ_place *member) {
  occ_buffer *output = &e->codec->output;
  occ_buffer_add_byte(output, member->hint->type);
  occ_buffer_add(output, member->key, member->key_length + 1);
  occ_buffer_add(output, member->hint->value, member->hint->size);
  return output->length < e->max_size || occ_refuse_size(e, member);
}

static bool write_kept(occ_encoder *e, const occ_place *place, occ_table *table, size_t *written) {
  const occ_buffer *output = &e->codec->output;
  const char *hidden = occ_hidden_at(e->codec, place->depth);
  bool has_stored = table->stored && table->stored->type == BSON_TYPE_DOCUMENT;
  occ_reader reader = has_stored ? occ_open(table->stored) : (occ_reader){NULL, NULL};
  int slot = table->members ? 0 : push_slot(e->L);
  occ_hint hint;
  occ_field stored;
  occ_place member = {.parent = place, .hint = &hint.field};
  table->keeps_shape = true;
  for (occ_shape shape = table->shape; occ_shape_next(&shape, &hint);) {
    member.key = hint.field.key;
    member.key_length = hint.field.key_length;
    member.stored =
        has_stored && read_stored(&reader, hidden, member.key, &stored) ? &stored : NULL;
    int value = find_member(e->L, table, &member, slot);
    size_t start = output->length;
    bool is_shadowed = hint.flag == OCC_HINT_SHADOWED;
    if (value && !(is_shadowed ? write_shadowed(e, &member) : occ_write_field(e, &member, value))) {
      return false;
    }
    *written += value && !is_shadowed;
    table->keeps_shape &= value && hint.flag == OCC_HINT_TYPE &&
                          occ_written_hint_type(output->data + start, member.key_length,
                                                output->data + output->length) == hint.field.type;
  }
  return true;
}

/* Pushes the set's memory. */
static occ_keyset push_keys_of(lua_State *L, occ_shape shape) {
  size_t count = occ_shape_count(shape);
  occ_keyset keys = occ_keyset_init(lua_newuserdata(L, occ_keyset_size(count)), count);
  for (occ_hint hint; occ_shape_next(&shape, &hint);) {
    occ_keyset_add(&keys, hint.field.key);
  }
  return keys;
}

/* The name of the key below the top of the stack, or NULL for a key that has none. */
static const char *name_of_key(lua_State *L, char number[OCC_INTEGER_TEXT_SIZE], size_t *length) {
  int64_t integer;
  if (lua_type(L, -2) == LUA_TSTRING) {
    return lua_tolstring(L, -2, length);
  }
  if (lua_type(L, -2) != LUA_TNUMBER || !occ_to_integer(L, -2, &integer)) {
    return NULL;
  }
  *length = occ_format_integer(integer, number);
  return number;
}

/* The members that the shape lacks. */
typedef struct {
  occ_keyset known; /* With no slots if there is no shape. */
  occ_member *list;
  size_t count;
} additions;

static bool is_known(const additions *added, const char *name, size_t length) {
  return added->known.slots && strlen(name) == length && occ_keyset_find(&added->known, name);
}

static void list_held(const occ_table *table, additions *added) {
  for (const occ_member *at = table->members; at < table->members + table->count; at++) {
    if (!is_known(added, at->name, at->length)) {
      added->list[added->count++] = *at;
    }
  }
}

/* Pushes a copy of the names, which outlives anything that a metamethod does to the table. */
static bool list_copies(occ_encoder *e, const occ_place *place, const occ_table *table,
                        additions *added) {
  lua_State *L = e->L;
  occ_buffer *names = &e->codec->scratch;
  names->length = 0;
  for (lua_pushnil(L); lua_next(L, table->contents); lua_pop(L, 1)) {
    char number[OCC_INTEGER_TEXT_SIZE];
    size_t length;
    const char *name = name_of_key(L, number, &length);
    if (name == NULL || added->count == table->count) {
      return occ_refuse(e, place, "changed while it was being encoded");
    }
    if (!is_known(added, name, length)) {
      if (names->length + length > OCC_MAX_SIZE) {
        return occ_refuse_size(e, place);
      }
      occ_buffer_add(names, name, length + 1);
      added->list[added->count++] = (occ_member){.length = length};
    }
  }
  occ_buffer_push(names);
  const char *name = lua_tostring(L, -1);
  for (size_t i = 0; i < added->count; name += added->list[i++].length + 1) {
    added->list[i].name = name;
  }
  return true;
}

static int compare_members(const void *a, const void *b) {
  return occ_compare_keys(((const occ_member *)a)->name, ((const occ_member *)b)->name);
}

static void sort_members(occ_member *list, size_t count) {
  if (count > OCC_FEW_KEYS) {
    qsort(list, count, sizeof *list, compare_members);
    return;
  }
  for (size_t i = 1; i < count; i++) {
    occ_member member = list[i];
    size_t at = i;
    for (; at > 0 && compare_members(&list[at - 1], &member) > 0; at--) {
      list[at] = list[at - 1];
    }
    list[at] = member;
  }
}

/* Returns how many members it moved. */
static size_t move_id_first(occ_member *list, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (list[i].length == 3 && memcmp(list[i].name, "_id", 3) == 0) {
      occ_member id = list[i];
      list[i] = list[0];
      list[0] = id;
      return 1;
    }
  }
  return 0;
}

static inline bool is_valid_name(const char *name, size_t length) {
  size_t ascii = 0;
  while (name[ascii] > 0 && (unsigned char)name[ascii] < 0x80) {
    ascii++;
  }
  return ascii == length || (strlen(name) == length && occ_is_utf8(name, length));
}

static bool refuse_repeat(const occ_encoder *e, const occ_place *place) {
  return occ_refuse(e, place, "has one key both as an integer and as a string; keep one");
}

static bool write_listed(occ_encoder *e, const occ_place *place, const occ_table *table,
                         const additions *added) {
  int slot = table->members ? 0 : push_slot(e->L);
  occ_place member = {.parent = place};
  for (const occ_member *at = added->list; at < added->list + added->count; at++) {
    member.key = at->name;
    member.key_length = at->length;
    if (!is_valid_name(at->name, at->length)) {
      return occ_refuse(e, &member, "has a name that is not UTF-8 text or has a zero byte");
    }
    if (table->integer_keys > 0 && at > added->list && strcmp(at[-1].name, at->name) == 0) {
      return refuse_repeat(e, place);
    }
    int value = at->value ? at->value : find_member(e->L, table, &member, slot);
    if (value && !occ_write_field(e, &member, value)) {
      return false;
    }
  }
  return true;
}

static bool write_added(occ_encoder *e, const occ_place *place, const occ_table *table,
                        size_t expected) {
  bool is_new = table->shape.kind == OCC_SHAPE_NONE;
  occ_member few[OCC_FEW_KEYS];
  additions added = {.known = is_new ? (occ_keyset){0} : push_keys_of(e->L, table->shape)};
  added.list =
      table->count <= OCC_FEW_KEYS ? few : lua_newuserdata(e->L, table->count * sizeof *few);
  if (table->members != NULL) {
    list_held(table, &added);
  } else if (!list_copies(e, place, table, &added)) {
    return false;
  }
  if (added.count != expected) {
    return refuse_repeat(e, place);
  }
  size_t fixed = is_new ? move_id_first(added.list, added.count) : 0;
  sort_members(added.list + fixed, added.count - fixed);
  return write_listed(e, place, table, &added);
}

bool occ_write_members(occ_encoder *e, const occ_place *place, occ_table *table) {
  if (table->count > OCC_MAX_SIZE / 4) { /* Their names alone would not fit. */
    return occ_refuse_size(e, place);
  }
  size_t written = 0;
  if (table->shape.kind != OCC_SHAPE_NONE && !write_kept(e, place, table, &written)) {
    return false;
  }
  table->keeps_shape &= written == table->count;
  return written >= table->count || write_added(e, place, table, table->count - written);
}
