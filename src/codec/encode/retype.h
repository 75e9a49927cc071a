/* Gives values their types by writing BSON again: the types that a collection declares, and in a
 * save those of the stored values that text replaces. Working on BSON, it sees a query as the
 * server will, after data has been quoted. A part that returns false has pushed a message. */
#ifndef OCC_CODEC_RETYPE_H
#define OCC_CODEC_RETYPE_H

#include "bson/displaced.h"
#include "bson/index.h"
#include "codec/encode/encoder.h"

/* How far a walk has come along the declared paths. MongoDB's paths may leave out the step into an
 * array, so in an element the array's own match still counts. */
typedef struct {
  occ_path_match match, of_array;
} occ_position;

/* A value of the source. */
typedef struct occ_node {
  occ_place place;
  occ_field value;
  occ_position at; /* It starts as its parent's. */
  struct occ_node *parent;
  /* In a save: what was stored in this container's place. Only odd values ask for it. */
  const occ_index *olds;
  const uint32_t *partners;
} occ_node;

typedef struct {
  occ_encoder *e;
  const occ_paths *types;
  occ_position root; /* Without the paths that earlier stages of a pipeline have changed. */
  bool is_query;     /* Paths need not name the step into an array. */
  const occ_displacement *next, *end;
  const uint8_t *start;    /* Of the source, from which displacements count. */
  int anchors;             /* The stack index of a list that keeps the nodes' memory, or of nil. */
  const occ_field *update; /* For array filters: the operators that use them. */
} occ_retyping;

/* Writes a node's field to the output. */
typedef bool occ_visitor(occ_retyping *r, occ_node *node);

/* retype.c */
bool occ_retype(occ_encoder *e, occ_field source, occ_visitor *visit, occ_retyping *r);
/* Frees the output buffer for a second writing, and gives what it held. */
occ_field occ_take_output(occ_codec *codec);
occ_visitor occ_keep;
bool occ_each(occ_retyping *r, occ_node *container, occ_visitor *visit);
/* Writes nothing where it returns a problem, which is that of occ_convert. */
const char *occ_put_as(occ_retyping *r, const occ_node *node, occ_type type);
/* The message says what the node is declared, and goes on with `rest`. */
bool occ_refuse_declared(const occ_retyping *r, const occ_node *node, const char *rest);
occ_position occ_into_element(const occ_retyping *r, occ_position from);
occ_position occ_into_field(const occ_retyping *r, occ_position from, const char *name,
                            size_t length);
/* False, with `at` where it stopped, if the path leads into a type that has no such part. */
bool occ_along_path(const occ_retyping *r, occ_position *at, const char *path);

/* retype_value.c: a value that is stored as it stands, and a member of one. */
occ_visitor occ_retype_value, occ_retype_member;

/* retype_compare.c: what a field must equal, an end of a range, any expression, and a member of
 * $bucket. */
occ_visitor occ_retype_compared, occ_retype_bound, occ_retype_expression, occ_retype_bucket;

/* retype_filter.c */
occ_visitor occ_retype_filter, occ_retype_element_test, occ_retype_key, occ_retype_array_filters,
    occ_retype_options;

/* retype_update.c */
occ_visitor occ_retype_update;

/* retype_pipeline.c: commands that hold the stages of an aggregate or of an update. */
occ_visitor occ_retype_aggregate, occ_retype_update_stages;

static inline bool occ_is_declared(occ_position at) {
  return at.match.type.bson != BSON_TYPE_EOD || at.match.candidates != 0 ||
         at.of_array.candidates != 0;
}

/* Whether the place is declared to hold one value, such as a date. */
static inline bool occ_is_scalar(occ_position at) {
  return at.match.type.bson != BSON_TYPE_EOD && at.match.type.bson != BSON_TYPE_ARRAY;
}

#define OCC_ANY_OF(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline bool occ_is_one_of(const char *text, const char *const *choices) {
  while (*choices != NULL && strcmp(text, *choices) != 0) {
    choices++;
  }
  return *choices != NULL;
}

/* The first key of a document; empty for any other value. */
static inline const char *occ_first_key(const occ_field *value) {
  bool has_key = value->type == BSON_TYPE_DOCUMENT && value->size > OCC_EMPTY_SIZE;
  return has_key ? (const char *)value->value + 5 : "";
}

static inline bool occ_is_literal(const occ_field *value) {
  return strcmp(occ_first_key(value), "$literal") == 0;
}

/* Empty for any value but a string. */
static inline const char *occ_text_of(const occ_field *value) {
  return value->type == BSON_TYPE_UTF8 ? (const char *)value->value + 4 : "";
}

#endif
