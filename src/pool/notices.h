/* The latest things that a pool's operator should know. Any thread adds them, and clients read. */
#ifndef OCC_POOL_NOTICES_H
#define OCC_POOL_NOTICES_H

#include <bson/bson.h>
#include <pthread.h>

enum { OCC_NOTICES_KEPT = 16, OCC_NOTICE_SIZE = 640 };

typedef struct {
  const char *kind;
  char message[OCC_NOTICE_SIZE];
} occ_notice;

typedef struct {
  pthread_mutex_t lock;
  occ_notice latest[OCC_NOTICES_KEPT];
  uint64_t count;
  uint64_t logged; /* Shared by all readers that log. */
} occ_notices;

void occ_notices_init(occ_notices *notices);
void occ_notices_destroy(occ_notices *notices);

/* `kind` must be a literal. */
void occ_notices_add(occ_notices *notices, const char *kind, const char *format, ...)
    BSON_GNUC_PRINTF(3, 4);
/* The starting place for a reader that wants only future notices. */
uint64_t occ_notices_end(occ_notices *notices);
/* Copies the next one and moves `place` past it. False if there is none. */
bool occ_notices_take(occ_notices *notices, uint64_t *place, occ_notice *taken);

/* How many all pools have had. It takes no lock, so every call can afford to look. */
unsigned occ_notices_in_process(void);

#endif
