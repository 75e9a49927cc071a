#include "pool/board.h"

#include "pool/platform.h"

typedef struct {
  char *name;
  double moment;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries; /* Sorted by name. */
static size_t count, capacity;

/* Where the name is, or belongs. */
static size_t place_of(const char *name) {
  size_t low = 0;
  for (size_t high = count; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (strcmp(entries[middle].name, name) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static entry *find(const char *name) {
  size_t place = place_of(name);
  return place < count && strcmp(entries[place].name, name) == 0 ? &entries[place] : NULL;
}

static void make_room(void) {
  double now = occ_now();
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    if (entries[i].moment > now) {
      entries[kept++] = entries[i];
    } else {
      bson_free(entries[i].name);
    }
  }
  count = kept;
  capacity = 2 * count + 16;
  entries = bson_realloc(entries, capacity * sizeof *entries);
}

static entry *add(const char *name) {
  if (count == capacity) {
    make_room();
  }
  size_t place = place_of(name);
  memmove(entries + place + 1, entries + place, (count++ - place) * sizeof *entries);
  entries[place] = (entry){.name = bson_strdup(name)};
  return &entries[place];
}

double occ_board_get(const char *name) {
  pthread_mutex_lock(&lock);
  const entry *found = find(name);
  double moment = found ? found->moment : 0;
  pthread_mutex_unlock(&lock);
  return moment > occ_now() ? moment : 0;
}

bool occ_board_put(const char *name, double moment, bool if_missing) {
  pthread_mutex_lock(&lock);
  entry *found = find(name);
  bool is_put = !(if_missing && found && found->moment > occ_now());
  if (is_put) {
    (found ? found : add(name))->moment = moment;
  }
  pthread_mutex_unlock(&lock);
  return is_put;
}

void occ_board_list(const char *prefix, bson_t *found) {
  size_t length = strlen(prefix);
  double now = occ_now();
  pthread_mutex_lock(&lock);
  for (size_t i = place_of(prefix); i < count && strncmp(entries[i].name, prefix, length) == 0;
       i++) {
    if (entries[i].moment > now) {
      BSON_APPEND_DOUBLE(found, entries[i].name + length, entries[i].moment);
    }
  }
  pthread_mutex_unlock(&lock);
}
