#include "codec/json/json_scanner.h"

enum {
  MAX_JSON_DEPTH = 98,
  MAX_JSON_VALUES = OCC_MAX_SIZE / 8, /* More could not fit in a document. */
};

const char *occ_json_copy_punctuation(occ_scanner *s) {
  char c = *s->at;
  s->follows_value = c == '}' || c == ']';
  s->depth += (c == '{' || c == '[') - s->follows_value;
  s->values += c == ',';
  occ_scanner_copy(s, 1);
  if (s->depth > MAX_JSON_DEPTH) {
    return "it is nested deeper than 98 levels";
  }
  if (s->depth < s->scope_depth) {
    s->scope_depth = 0;
    return s->at[occ_spaces_at(s->at)] == '}' ? NULL
                                              : "a $scope must be the last key of its object";
  }
  return s->values > MAX_JSON_VALUES ? "it has more values than fit in a document of 16 MiB" : NULL;
}
