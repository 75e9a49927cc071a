#include "pool/inbox.h"

#include <bson/bson.h>
#include <errno.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "pool/platform.h"

/* A loop may stop watching our pipe some time after its Lua state is gone. If the descriptor's
 * number had been reused by then, it would drop another connection. So the reading end closes
 * late. */
#define LINGER 5.0

#define SOCKET_NAME "/wake"

struct occ_inbox {
  atomic_int references;
  unsigned fork_count;
  int reader, listener;
  struct sockaddr_un address;
  char directory[sizeof(struct sockaddr_un){0}.sun_path - sizeof SOCKET_NAME + 1];

  pthread_mutex_t lock;
  int writer;
  bool signalled;
  double *numbers;
  size_t taken, count, capacity;
};

typedef struct lingering {
  int descriptor;
  double until;
  struct lingering *next;
} lingering;

static pthread_mutex_t lingering_lock = PTHREAD_MUTEX_INITIALIZER;
static lingering *oldest;
static lingering *newest;

/* Closes those that have waited long enough, and adds `descriptor` unless it is negative. */
static void close_late(int descriptor) {
  double now = occ_now();
  pthread_mutex_lock(&lingering_lock);
  while (oldest && oldest->until < now) {
    lingering *expired = oldest;
    oldest = expired->next;
    close(expired->descriptor);
    bson_free(expired);
  }
  if (descriptor >= 0) {
    lingering *added = bson_malloc(sizeof *added);
    *added = (lingering){.descriptor = descriptor, .until = now + LINGER};
    *(oldest ? &newest->next : &oldest) = added;
    newest = added;
  }
  pthread_mutex_unlock(&lingering_lock);
}

occ_inbox *occ_inbox_new(void) {
  occ_inbox *inbox = bson_malloc0(sizeof *inbox);
  inbox->references = 1;
  inbox->fork_count = occ_fork_count();
  inbox->reader = inbox->listener = inbox->writer = -1;
  pthread_mutex_init(&inbox->lock, NULL);
  return inbox;
}

void occ_inbox_retain(occ_inbox *inbox) {
  inbox->references++;
}

static void stop_listening(occ_inbox *inbox) {
  int cause = errno;
  if (inbox->listener >= 0) {
    close(inbox->listener);
    inbox->listener = -1;
  }
  if (inbox->directory[0]) {
    unlink(inbox->address.sun_path);
    rmdir(inbox->directory);
    inbox->directory[0] = '\0';
  }
  errno = cause;
}

void occ_inbox_release(occ_inbox *inbox) {
  if (--inbox->references > 0) {
    return;
  }
  stop_listening(inbox);
  if (inbox->writer >= 0) {
    close(inbox->writer);
  }
  close_late(inbox->reader);
  pthread_mutex_destroy(&inbox->lock);
  bson_free(inbox->numbers);
  bson_free(inbox);
}

bool occ_inbox_inherited(const occ_inbox *inbox) {
  return inbox->fork_count != occ_fork_count();
}

void occ_inbox_post(occ_inbox *inbox, double number) {
  pthread_mutex_lock(&inbox->lock);
  if (inbox->count == inbox->capacity) {
    inbox->capacity = inbox->capacity * 2 + 16;
    inbox->numbers = bson_realloc(inbox->numbers, inbox->capacity * sizeof number);
  }
  inbox->numbers[inbox->count++] = number;
  if (!inbox->signalled && inbox->writer >= 0) {
    inbox->signalled = write(inbox->writer, "!", 1) == 1;
  }
  pthread_mutex_unlock(&inbox->lock);
}

bool occ_inbox_take(occ_inbox *inbox, double *number) {
  pthread_mutex_lock(&inbox->lock);
  bool found = inbox->taken < inbox->count;
  if (found) {
    *number = inbox->numbers[inbox->taken++];
  } else {
    inbox->taken = inbox->count = 0;
    inbox->signalled = false;
  }
  pthread_mutex_unlock(&inbox->lock);
  return found;
}

/* Jobs that finished before this are not signalled: the loop takes once before it first waits. */
static void set_writer(occ_inbox *inbox, int writer) {
  occ_descriptor_prepare(writer);
  pthread_mutex_lock(&inbox->lock);
  if (inbox->writer >= 0) {
    close(inbox->writer);
  }
  inbox->writer = writer;
  inbox->signalled = false;
  pthread_mutex_unlock(&inbox->lock);
}

int occ_inbox_pipe(occ_inbox *inbox) {
  if (inbox->reader < 0) {
    close_late(-1);
    int ends[2];
    if (pipe(ends) != 0) {
      return -1;
    }
    occ_descriptor_prepare(ends[0]);
    inbox->reader = ends[0];
    set_writer(inbox, ends[1]);
  }
  return inbox->reader;
}

void occ_inbox_drain(occ_inbox *inbox) {
  char signals[64];
  while (inbox->reader >= 0 && read(inbox->reader, signals, sizeof signals) == sizeof signals) {
  }
}

static bool make_directory(occ_inbox *inbox, const char *parent) {
  int length =
      bson_snprintf(inbox->directory, sizeof inbox->directory, "%s/mongo-occ.XXXXXX", parent);
  if ((size_t)length >= sizeof inbox->directory) {
    errno = ENAMETOOLONG;
  } else if (mkdtemp(inbox->directory)) {
    return true;
  }
  inbox->directory[0] = '\0';
  return false;
}

const char *occ_inbox_listen(occ_inbox *inbox, const char *parent) {
  stop_listening(inbox);
  if (!make_directory(inbox, parent)) {
    return NULL;
  }
  struct sockaddr_un *address = &inbox->address;
  address->sun_family = AF_UNIX;
  bson_snprintf(address->sun_path, sizeof address->sun_path, "%s" SOCKET_NAME, inbox->directory);
  inbox->listener = socket(AF_UNIX, SOCK_STREAM, 0);
  if (inbox->listener < 0 ||
      bind(inbox->listener, (struct sockaddr *)address, sizeof *address) != 0 ||
      listen(inbox->listener, 1) != 0) {
    stop_listening(inbox);
    return NULL;
  }
  occ_descriptor_prepare(inbox->listener);
  return address->sun_path;
}

bool occ_inbox_accept(occ_inbox *inbox) {
  int connection = accept(inbox->listener, NULL, NULL);
  stop_listening(inbox);
  if (connection >= 0) {
    set_writer(inbox, connection);
  }
  return connection >= 0;
}
