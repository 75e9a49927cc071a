#include "bson/keys.h"

#include <string.h>

size_t occ_format_integer(int64_t number, char text[OCC_INTEGER_TEXT_SIZE]) {
  uint64_t magnitude = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
  size_t length = number < 0 ? 2 : 1;
  for (uint64_t rest = magnitude; rest >= 10; rest /= 10) {
    length++;
  }
  text[0] = '-';
  text[length] = '\0';
  size_t at = length;
  do {
    text[--at] = (char)('0' + (magnitude % 10));
    magnitude /= 10;
  } while (magnitude > 0);
  return length;
}

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool occ_parse_integer(const char *text, size_t length, int64_t *number) {
  bool negative = length > 0 && text[0] == '-';
  size_t first = negative ? 1 : 0;
  if (length == first || length - first > 19 || (text[first] == '0' && length > 1)) {
    return false;
  }
  uint64_t magnitude = 0;
  for (size_t i = first; i < length; i++) {
    if (!is_digit(text[i])) {
      return false;
    }
    magnitude = (magnitude * 10) + (uint64_t)(text[i] - '0');
  }
  *number = (int64_t)(negative ? 0 - magnitude : magnitude);
  return magnitude <= (uint64_t)INT64_MAX + first;
}

bool occ_key_is_index(const char *key) {
  size_t digits = 0;
  while (is_digit(key[digits])) {
    digits++;
  }
  return digits > 0 && key[digits] == '\0' && (key[0] != '0' || digits == 1);
}

/* Indexes rank by their length, and before all other keys. */
static size_t index_rank(const char *key) {
  return occ_key_is_index(key) ? strlen(key) : SIZE_MAX;
}

int occ_compare_keys(const char *a, const char *b) {
  if (is_digit(a[0]) && is_digit(b[0])) {
    size_t rank_a = index_rank(a);
    size_t rank_b = index_rank(b);
    if (rank_a != rank_b) {
      return rank_a < rank_b ? -1 : 1;
    }
  }
  return a[0] == b[0] ? strcmp(a, b) : (unsigned char)a[0] - (unsigned char)b[0];
}

static uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return hash ^ (hash >> 32);
}

uint64_t occ_hash(const void *bytes, size_t size) {
  /* An address differs between processes, so colliding keys cannot be prepared. */
  static const char seed = 0;
  const unsigned char *at = bytes;
  uint64_t hash = mix((uintptr_t)&seed, size);
  uint64_t word;
  for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
    memcpy(&word, at, sizeof word);
    hash = mix(hash, word);
  }
  for (word = 0; size > 0; size--) {
    word = (word << 8) | *at++;
  }
  return mix(mix(hash, word), 0);
}

static size_t slot_count(size_t count) {
  size_t slots = 4;
  while (slots < count * 2) {
    slots *= 2;
  }
  return slots;
}

size_t occ_keyset_size(size_t count) {
  return slot_count(count) * sizeof(const char *);
}

occ_keyset occ_keyset_init(void *memory, size_t count) {
  memset(memory, 0, occ_keyset_size(count));
  return (occ_keyset){(const char **)memory, slot_count(count) - 1};
}

static const char **slot_for(const occ_keyset *set, const char *key) {
  size_t at = occ_hash(key, strlen(key)) & set->mask;
  while (set->slots[at] != NULL && strcmp(set->slots[at], key) != 0) {
    at = (at + 1) & set->mask;
  }
  return &set->slots[at];
}

const char *occ_keyset_find(const occ_keyset *set, const char *key) {
  return *slot_for(set, key);
}

bool occ_keyset_add(occ_keyset *set, const char *key) {
  const char **slot = slot_for(set, key);
  if (*slot != NULL) {
    return false;
  }
  *slot = key;
  return true;
}
