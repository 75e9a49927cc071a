#include "pool/platform.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#define THREAD_NAME "mongo_occ pool"

/* Longer waits are made in slices, so that an infinite timeout fits a time_t. */
#define LONGEST_WAIT 86400.0

static struct timespec to_timespec(double seconds) {
  time_t whole = (time_t)seconds;
  return (struct timespec){.tv_sec = whole, .tv_nsec = (long)((seconds - (double)whole) * 1e9)};
}

static double read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double occ_now(void) {
  return read_clock(CLOCK_MONOTONIC);
}

double occ_other_threads_time(void) {
  double own = read_clock(CLOCK_THREAD_CPUTIME_ID);
  return read_clock(CLOCK_PROCESS_CPUTIME_ID) - own;
}

int64_t occ_unix_microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void occ_sleep(double seconds) {
  if (seconds > 0) {
    struct timespec left = to_timespec(seconds < LONGEST_WAIT ? seconds : LONGEST_WAIT);
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
  }
}

void occ_cond_init(pthread_cond_t *cond) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
#ifndef __APPLE__
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
  pthread_cond_init(cond, &attributes);
  pthread_condattr_destroy(&attributes);
}

bool occ_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, double deadline) {
  double now = occ_now();
  if (now >= deadline) {
    return false;
  }
  double slice = deadline - now < LONGEST_WAIT ? deadline - now : LONGEST_WAIT;
#ifdef __APPLE__
  struct timespec duration = to_timespec(slice);
  pthread_cond_timedwait_relative_np(cond, lock, &duration);
#else
  struct timespec moment = to_timespec(now + slice);
  pthread_cond_timedwait(cond, lock, &moment);
#endif
  return true;
}

typedef struct {
  void *(*main)(void *);
  void *argument;
} thread_work;

static void *run_named(void *given) {
  thread_work work = *(thread_work *)given;
  free(given);
#ifdef __linux__
  prctl(PR_SET_NAME, THREAD_NAME);
#endif
  return work.main(work.argument);
}

bool occ_thread_start(void *(*main)(void *), void *argument) {
  thread_work *work = malloc(sizeof *work);
  if (!work) {
    return false;
  }
  *work = (thread_work){main, argument};
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread;
  bool started = pthread_create(&thread, NULL, run_named, work) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  if (started) {
    pthread_detach(thread);
  } else {
    free(work);
  }
  return started;
}

/* Its status begins as "12 (name) R". "D" is a short wait in the kernel, as for a page. */
static bool is_ours_and_running(DIR *threads, const char *id) {
  char path[sizeof(struct dirent) + sizeof "/stat"];
  char status[64] = "";
  (void)snprintf(path, sizeof path, "%s/stat", id);
  int file = openat(dirfd(threads), path, O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return false;
  }
  bool is_read = read(file, status, sizeof status - 1) > 0;
  close(file);
  return is_read &&
         (strstr(status, "(" THREAD_NAME ") R") || strstr(status, "(" THREAD_NAME ") D"));
}

bool occ_own_threads_are_running(void) {
  DIR *threads = opendir("/proc/self/task");
  if (!threads) {
    return false;
  }
  bool found = false;
  for (const struct dirent *entry = NULL; !found && (entry = readdir(threads));) {
    found = entry->d_name[0] != '.' && is_ours_and_running(threads, entry->d_name);
  }
  closedir(threads);
  return found;
}

/* Each thread lives until it has started the rest. */
static void *count_thread(void *left) {
  pthread_t thread;
  if (--*(int *)left > 0 && pthread_create(&thread, NULL, count_thread, left) == 0) {
    pthread_join(thread, NULL);
  }
  return NULL;
}

bool occ_threads_available(int count) {
  int left = count + 1;
  count_thread(&left);
  return left == 0;
}

/* A new descriptor gets the lowest free number, and those above it are taken to be free too. */
int64_t occ_descriptors_left(void) {
  struct rlimit limit;
  int lowest = open("/", O_RDONLY | O_CLOEXEC);
  if (lowest < 0) {
    return errno == EMFILE || errno == ENFILE ? 0 : INT32_MAX;
  }
  close(lowest);
  bool is_limited = getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < INT32_MAX;
  return is_limited ? (int64_t)limit.rlim_cur - lowest : INT32_MAX;
}

void occ_descriptor_prepare(int descriptor) {
  fcntl(descriptor, F_SETFL, O_NONBLOCK);
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

static atomic_uint forks;

static void count_fork(void) {
  forks++;
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, count_fork);
}

unsigned occ_fork_count(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  return forks;
}
