/* What the parts of occ_json_prepare share. Each function returns NULL, or what is wrong. */
#ifndef OCC_CODEC_JSON_SCANNER_H
#define OCC_CODEC_JSON_SCANNER_H

#include "codec/json/json.h"

/* The text is a Lua string, so a zero follows it and stops every search. */
typedef struct {
  occ_buffer *output;
  const char *at, *end;
  bool plain;
  bool follows_value;
  int depth;
  int scope_depth; /* Of the $scope that it is in, or 0. */
  size_t values;
} occ_scanner;

static inline size_t occ_spaces_at(const char *at) {
  return strspn(at, " \t\r\n");
}

static inline size_t occ_number_length(const char *at) {
  return strspn(at, "0123456789+-.eE");
}

/* With both quotes; 0 if no whole string starts there. */
static inline size_t occ_string_length(const char *at) {
  if (*at != '"') {
    return 0;
  }
  const char *end = at + 1;
  for (end += strcspn(end, "\"\\"); *end == '\\' && end[1] != '\0'; end += strcspn(end, "\"\\")) {
    end += 2;
  }
  return *end == '"' ? (size_t)(end + 1 - at) : 0;
}

static inline void occ_scanner_copy(occ_scanner *s, size_t length) {
  occ_buffer_add(s->output, s->at, length);
  s->at += length;
}

/* Copies a bracket, a comma or a colon. */
const char *occ_json_copy_punctuation(occ_scanner *s);

/* json_wrapper.c: copies an object that stands for a value, such as {"$oid": "..."}. It leaves the
 * scanner where it was if the object is of another form. */
const char *occ_json_copy_wrapper(occ_scanner *s);
/* For a key, at its quote, that is not part of such an object. */
const char *occ_json_check_loose_key(const occ_scanner *s);

#endif
