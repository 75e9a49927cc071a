/* An element of an array replaces the stored one that it is paired with. Once one has put text in
 * the place of a type, the array is taken to come from text. Then its other changed elements get
 * the types that the stored ones agree on, so that three prices in the place of two are all
 * decimals. */
#include "bson/displaced.h"

#include <stdlib.h>

#include "bson/align.h"
#include "bson/buffer.h"
#include "bson/compare.h"

enum { NO_TYPE = BSON_TYPE_EOD };

static bool is_plain(const occ_field *value) {
  return value->type == BSON_TYPE_UTF8 || occ_is_number(value->type);
}

static bool has_kept_type(const occ_field *container, int depth) {
  occ_field field;
  for (occ_reader reader = occ_open(container);
       depth < OCC_MAX_MESSAGE_DEPTH && occ_read(&reader, &field);) {
    if (occ_is_container(field.type) ? has_kept_type(&field, depth + 1) : occ_kept_type(&field)) {
      return true;
    }
  }
  return false;
}

/* A path is a hash of the keys below the surveyed array, without any index. */
static uint64_t extend(uint64_t path, const void *bytes, size_t size) {
  const uint64_t parts[] = {path, occ_hash(bytes, size)};
  return occ_hash(parts, sizeof parts);
}

static uint64_t path_to(uint64_t path, const occ_field *container, const occ_field *field) {
  return container->type == BSON_TYPE_ARRAY ? extend(path, "", 1)
                                            : extend(path, field->key, field->key_length);
}

/* What a stored array has at a path. A string or number is also listed under its own bytes. */
typedef struct {
  uint64_t hash;
  uint8_t type;
} sighting;

static int by_hash(const void *left, const void *right) {
  uint64_t one = ((const sighting *)left)->hash;
  uint64_t other = ((const sighting *)right)->hash;
  return (one > other) - (one < other);
}

static uint64_t hash_of_value(uint64_t path, const occ_field *value) {
  return extend(~path, value->value, value->size);
}

static void add_sightings(const occ_field *container, uint64_t path, int depth, occ_bytes *survey) {
  occ_field field;
  for (occ_reader reader = occ_open(container);
       depth < OCC_MAX_MESSAGE_DEPTH && occ_read(&reader, &field);) {
    uint64_t at = path_to(path, container, &field);
    if (occ_is_container(field.type)) {
      add_sightings(&field, at, depth + 1, survey);
    } else if (is_plain(&field) || occ_kept_type(&field)) {
      occ_bytes_add(survey, &(sighting){at, occ_kept_type(&field)}, sizeof(sighting));
    }
    if (is_plain(&field)) {
      occ_bytes_add(survey, &(sighting){hash_of_value(at, &field), NO_TYPE}, sizeof(sighting));
    }
  }
}

/* Sorted, with one sighting for each hash. A path whose values disagree has no type. */
static occ_bytes survey_of(const occ_field *array) {
  occ_bytes survey = {0};
  add_sightings(array, 0, 0, &survey);
  sighting *all = (sighting *)survey.data;
  size_t count = survey.length / sizeof *all;
  size_t kept = 0;
  if (all) {
    qsort(all, count, sizeof *all, by_hash);
  }
  for (size_t i = 0; all && i < count; i++) {
    if (kept == 0 || all[kept - 1].hash != all[i].hash) {
      all[kept++] = all[i];
    } else if (all[kept - 1].type != all[i].type) {
      all[kept - 1].type = NO_TYPE;
    }
  }
  survey.length = kept * sizeof *all;
  return survey;
}

static const sighting *look_up(const occ_bytes *survey, uint64_t hash) {
  return bsearch(&(sighting){.hash = hash}, survey->data, survey->length / sizeof(sighting),
                 sizeof(sighting), by_hash);
}

typedef struct {
  const uint8_t *start; /* Of the new document. */
  occ_displacement *found;
  size_t count;
  bool is_in_array;
  const occ_bytes *survey; /* Of the outermost array, if that comes from text. */
} search;

static void visit(search *s, const occ_field *stored, const occ_field *given, uint64_t path);

static void visit_plain(search *s, const occ_field *stored, const occ_field *given, uint64_t path) {
  uint8_t type = stored ? occ_kept_type(stored) : NO_TYPE;
  if (s->survey && look_up(s->survey, hash_of_value(path, given))) {
    return; /* It is stored as it is, in an element that has moved. */
  }
  const sighting *agreed = s->survey && type == NO_TYPE ? look_up(s->survey, path) : NULL;
  type = agreed ? agreed->type : type;
  if (occ_takes_type(given->type, type)) {
    if (s->found) {
      s->found[s->count] = (occ_displacement){(uint32_t)(given->value - s->start), type};
    }
    s->count++;
  }
}

static void visit_member(search *s, const occ_field *stored, const occ_field *container,
                         const occ_field *member, uint64_t path) {
  if (!(stored && occ_same_value(stored, member))) {
    visit(s, stored, member, s->survey ? path_to(path, container, member) : 0);
  }
}

/* The keys mostly come in the stored order, which needs no index. */
static void visit_document(search *s, const occ_field *stored, const occ_field *given,
                           uint64_t path) {
  occ_reader olds = stored ? occ_open(stored) : (occ_reader){NULL, NULL};
  occ_index index = {0};
  occ_field old;
  occ_field member;
  for (occ_reader news = occ_open(given); occ_read(&news, &member);) {
    const occ_field *partner = !index.entries && occ_read(&olds, &old) ? &old : NULL;
    if (partner && strcmp(old.key, member.key) != 0) {
      if (!s->survey && !has_kept_type(stored, 0)) {
        return;
      }
      index = occ_index_new(stored);
    }
    visit_member(s, index.entries ? occ_index_find(&index, &member) : partner, given, &member,
                 path);
  }
  occ_index_free(&index);
}

static void visit_paired(search *s, const occ_field *stored, const occ_field *given,
                         uint64_t path) {
  occ_index olds = occ_index_new(stored);
  occ_index news = occ_index_new(given);
  uint32_t *partners = bson_malloc((news.count + 1) * sizeof *partners);
  occ_pair_elements(&olds, &news, NULL, partners);
  for (size_t i = 0; i < news.count; i++) {
    visit_member(s, partners[i] == OCC_UNPAIRED ? NULL : &olds.entries[partners[i]].field, given,
                 &news.entries[i].field, path);
  }
  bson_free(partners);
  occ_index_free(&news);
  occ_index_free(&olds);
}

/* The commonest changes need no pairing: to one element, or to the end alone. */
static void visit_changed(search *s, const occ_field *stored, const occ_field *given) {
  occ_reader olds = occ_open(stored);
  occ_reader news = occ_open(given);
  occ_field old;
  occ_field element;
  do {
    if (!occ_read(&olds, &old) || !occ_read(&news, &element)) {
      return;
    }
  } while (occ_same_value(&old, &element));
  size_t rest = (size_t)(olds.end - olds.at);
  if (rest == (size_t)(news.end - news.at) && memcmp(olds.at, news.at, rest) == 0) {
    visit(s, &old, &element, 0);
  } else if (has_kept_type(stored, 0)) {
    visit_paired(s, stored, given, 0);
  }
}

static void visit_outermost_array(search *s, const occ_field *stored, const occ_field *given) {
  search probe = {.start = s->start, .is_in_array = true};
  visit_changed(&probe, stored, given);
  if (probe.count > 0) {
    occ_bytes survey = survey_of(stored);
    s->survey = &survey;
    visit_paired(s, stored, given, 0);
    s->survey = NULL;
    bson_free(survey.data);
  }
}

/* `stored` is NULL for a value that replaces nothing. */
static void visit(search *s, const occ_field *stored, const occ_field *given, uint64_t path) {
  if (is_plain(given)) {
    visit_plain(s, stored, given, path);
    return;
  }
  stored = stored && stored->type == given->type ? stored : NULL;
  if (!occ_is_container(given->type) || !(stored || s->survey)) {
    return;
  }
  if (given->type == BSON_TYPE_DOCUMENT) {
    visit_document(s, stored, given, path);
  } else if (s->survey) {
    visit_paired(s, stored, given, path);
  } else {
    (s->is_in_array ? visit_changed : visit_outermost_array)(s, stored, given);
  }
}

size_t occ_find_displaced(const occ_field *stored, const occ_field *given,
                          occ_displacement *found) {
  search s = {.start = given->value, .found = found};
  visit_document(&s, stored, given, 0);
  return s.count;
}
