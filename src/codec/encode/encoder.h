/* What the parts of the encoder share. A part that returns false has pushed a message. */
#ifndef OCC_CODEC_ENCODER_H
#define OCC_CODEC_ENCODER_H

#include "codec/base/origin.h"
#include "codec/encode/roles.h"

enum { OCC_FEW_KEYS = 16, OCC_SLOTS_PER_LEVEL = (2 * OCC_FEW_KEYS) + 16 };

typedef struct {
  occ_codec *codec;
  lua_State *L;
  const occ_revision *revision; /* NULL unless this is a save. */
  const occ_field *baseline;    /* The same. */
  int stored_types;     /* The stack index of what encode_parsed.c learns about the baseline. */
  occ_buffer displaced; /* The occ_displacement values that a save's hints call for. */
  bool may_retype;      /* This is a save, in a Lua state that has read plain JSON. */
  bool takes_list;      /* At the root. Each element then stands for a document. */
  bool is_query;
  bool is_trial; /* The output is only compared with stored bytes, then dropped. */
  size_t max_size;
  int max_depth;
  uint8_t member_order[OCC_FEW_KEYS]; /* What encode_flat.c remembers of the last table. */
} occ_encoder;

/* Which of MongoDB's languages a part of a query is in. */
typedef enum {
  OCC_AT_TOP,
  OCC_IN_OPERATOR, /* Of a filter or an update. */
  OCC_IN_PIPELINE, /* A list of stages inside a stage. */
  OCC_IN_EXPRESSION,
  OCC_IN_LITERAL,
} occ_context;

/* Who made a part of a query. */
typedef enum {
  OCC_BY_PROGRAM,
  OCC_BY_WHOLE, /* Extended JSON or BSON that is a whole filter, update or stage. */
  OCC_BY_DATA,  /* The same anywhere else. */
  OCC_BY_PLAIN_JSON,
  OCC_BY_WHERE,
} occ_author;

/* Where a value goes, and what was there. */
typedef struct occ_place {
  const struct occ_place *parent; /* NULL at the root. */
  const char *key;
  size_t key_length;
  int index;               /* From 1 in an array; 0 in a document. */
  const occ_field *hint;   /* From the parent's shape, or NULL. */
  const occ_field *stored; /* From the baseline, or NULL. */
  /* In a query. */
  occ_role role;
  occ_author author;
  bool is_quoted;
  /* Set once the value proves to be a table. */
  const void *identity;
  bool is_parsed; /* It came from plain JSON, and its content may take stored types. */
  int table;      /* Its stack index. */
  int depth;
  occ_path_match match;
  occ_context context;
  bool wants_list;
} occ_place;

/* A key and its value, both held on the stack. */
typedef struct {
  const char *name;
  size_t length;
  int value;
} occ_member;

/* A table that is being written. */
typedef struct {
  int contents; /* The stack index of the table, or of the copy of a proxy. */
  size_t count, integer_keys;
  bool is_sequence;
  occ_member *members; /* All of them, which saves look-ups; NULL unless they are few. */
  bool keeps_shape;    /* Set by writing: the output has the shape that guided it. */
  occ_shape shape;
  const occ_field *stored; /* Or NULL. */
} occ_table;

/* Whether someone chose the order of the table's keys: with occ.ordered, or in what was read. */
static inline bool occ_is_ordered(const occ_table *table) {
  return table->count <= 1 || table->shape.kind == OCC_SHAPE_ORDERED ||
         (!occ_shape_is_array(table->shape.kind) && occ_shape_count(table->shape) >= table->count);
}

/* encode_value.c: writes the value at an absolute index as a field, with no regard to its role. */
bool occ_write_bare_field(occ_encoder *e, occ_place *place, int value);

/* encode_query.c: the same for a member of a table that has a role. */
bool occ_write_query_field(occ_encoder *e, occ_place *place, int value);
/* Sets the author of a place that has its role. Returns the index of what to write there. */
int occ_query_admit(const occ_encoder *e, occ_place *place, int index);

static inline bool occ_write_field(occ_encoder *e, occ_place *place, int value) {
  return place->parent->role == OCC_AS_VALUE ? occ_write_bare_field(e, place, value)
                                             : occ_write_query_field(e, place, value);
}

/* encode_flat.c: writes a whole document by a short cut, or returns false with nothing changed. */
bool occ_write_flat(occ_encoder *e, const occ_table *table, occ_shape shape);

/* encode_table.c: writes the table or the proxy at `index`, and gives its BSON type. */
bool occ_write_table(occ_encoder *e, occ_place *place, int index, uint8_t *type);

/* encode_document.c, encode_array.c: write the fields of a container. */
bool occ_write_members(occ_encoder *e, const occ_place *place, occ_table *table);
bool occ_write_elements(occ_encoder *e, const occ_place *place, const occ_table *table);

/* survey.c: describes the table at `index`, up to `members`. Leaves values on the stack. */
bool occ_survey(occ_encoder *e, const occ_place *place, int index, occ_member few[OCC_FEW_KEYS],
                occ_table *table);
bool occ_is_proxy(lua_State *L, int index);

/* foreign_arrays.c: declares a table an array if another library's tag says so. The first takes a
 * table that has been surveyed, and surveys it again if the tag is a field. */
bool occ_detect_foreign_array(occ_encoder *e, const occ_place *place, int index,
                              occ_member few[OCC_FEW_KEYS], occ_table *table);
void occ_detect_array_metatable(const occ_codec *codec, int table);
bool occ_is_cjson_empty_array(lua_State *L, int index);

#define OCC_REPLACES_TYPED                                                                         \
  "replaces %s, so it must be %s; to change its type, use $set (see CHANGELOG.md)"

/* retype_value.c: gives the values in a document's whole output their types. */
bool occ_retype_output(occ_encoder *e);
bool occ_has_declared_type(const occ_layout *layout, const occ_place *place);

/* encode_parsed.c, for a save of what came from plain JSON. The first leaves `type` EOD, and the
 * second returns false, when they wrote nothing because the stored value has no such type. */
bool occ_write_parsed_string(occ_encoder *e, const occ_place *place, int index, uint8_t *type);
bool occ_write_parsed_timestamp(occ_encoder *e, const occ_place *place);

/* query.c: what the operators above a place mean for it. Entering sets the match and what follows.
 */
void occ_query_enter(const occ_layout *layout, occ_place *place);
bool occ_query_wants_order(const occ_layout *layout, const occ_place *place);

/* refusal.c: push a message that names the place, and return false. The format is Lua's. */
bool occ_refuse(const occ_encoder *e, const occ_place *place, const char *format, ...);
bool occ_refuse_size(const occ_encoder *e, const occ_place *place);
bool occ_refuse_depth(const occ_encoder *e, const occ_place *place);

#endif
