#include "feed/history.h"

#include "bson/fields.h"

/* The newest batch comes on top of these. */
enum { MOST_EVENTS = 4000, MOST_BYTES = 4 * 1024 * 1024 };
enum { MOST_BYTES_READ = 64 * 1024 };

static void set_token(char **place, const char *token) {
  char *copy = bson_strdup(token);
  bson_free(*place);
  *place = copy;
}

static void drop_oldest(occ_history *history, size_t events, size_t bytes) {
  size_t dropped = 0;
  for (; history->count - dropped > events || history->bytes > bytes; dropped++) {
    occ_event *oldest = &history->events[dropped];
    set_token(&history->start, oldest->token);
    history->bytes -= oldest->told->len;
    occ_event_destroy(oldest);
  }
  if (dropped > 0) {
    history->count -= dropped;
    memmove(history->events, history->events + dropped, history->count * sizeof(occ_event));
  }
}

void occ_history_restart(occ_history *history, const char *token) {
  drop_oldest(history, 0, 0);
  bson_free(history->events);
  history->events = NULL;
  set_token(&history->start, token);
  set_token(&history->end, token);
}

/* A transaction guards a document that it only read by changing its version and changing it back.
 * All its events have one time, so the two meet unless an event of another time comes first. */
static void pair_guards(occ_history *history, occ_event *added) {
  for (size_t i = history->count; i > 0 && history->events[i - 1].time == added->time; i--) {
    occ_event *earlier = &history->events[i - 1];
    if (earlier->id == added->id) {
      if (earlier->kind == OCC_MAY_BE_GUARD && added->number <= earlier->number) {
        earlier->kind = added->kind = OCC_BOOKKEEPING;
      }
      return;
    }
  }
}

/* The last transaction has no more events, so those that found no pair are real. */
static void end_transaction(occ_history *history) {
  for (size_t i = history->count;
       i > 0 && history->events[i - 1].time == history->events[history->count - 1].time; i--) {
    if (history->events[i - 1].kind == OCC_MAY_BE_GUARD) {
      history->events[i - 1].kind = OCC_UPDATED;
    }
  }
}

void occ_history_add(occ_history *history, occ_changes *changes) {
  if (changes->count > 0) {
    drop_oldest(history, MOST_EVENTS, MOST_BYTES);
    history->events =
        bson_realloc(history->events, (history->count + changes->count) * sizeof(occ_event));
    set_token(&history->end, changes->events[changes->count - 1].token);
  }
  for (occ_event *added = changes->events; changes->count > 0; added++, changes->count--) {
    if (history->count > 0 && history->events[history->count - 1].time != added->time) {
      end_transaction(history);
    }
    if (added->kind == OCC_MAY_BE_GUARD) {
      pair_guards(history, added);
    }
    history->bytes += added->told->len;
    history->events[history->count++] = *added;
  }
  if (changes->has_caught_up) {
    end_transaction(history);
  }
  if (changes->token && !history->end) {
    occ_history_restart(history, changes->token);
  } else if (changes->token && strcmp(changes->token, history->end) > 0) {
    set_token(&history->end, changes->token);
  }
}

bool occ_history_reaches_back_to(const occ_history *history, const char *token) {
  return history->start && strcmp(history->start, token) <= 0;
}

static size_t first_after(const occ_history *history, const char *token) {
  size_t low = 0;
  for (size_t high = history->count; low < high;) {
    size_t middle = low + ((high - low) / 2);
    if (strcmp(history->events[middle].token, token) <= 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

const char *occ_history_read(const occ_history *history, const char *token, uint32_t most,
                             bson_t *events) {
  uint32_t count = 0;
  for (size_t i = first_after(history, token); i < history->count; i++) {
    const occ_event *event = &history->events[i];
    if (event->kind != OCC_BOOKKEEPING) {
      if (event->kind == OCC_MAY_BE_GUARD || count == most || events->len > MOST_BYTES_READ) {
        return token;
      }
      bson_value_t told = occ_document_value(event->told);
      occ_push(events, &count, &told);
    }
    token = event->token;
  }
  return strcmp(history->end, token) > 0 ? history->end : token;
}
