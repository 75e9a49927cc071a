/* A request as a Lua object. Collecting it stops the job, so a killed caller leaks nothing. */
#ifndef OCC_LUA_JOB_H
#define OCC_LUA_JOB_H

#include "codec/base/compat.h"
#include "occ/fate/request.h"

typedef struct {
  occ_request *request; /* NULL once its result has been taken. */
  size_t taken;         /* The bytes of its documents that Lua has had. */
} occ_job_handle;

/* Pushes a job with no request. Made first, so that no Lua error can leak one. */
occ_job_handle *occ_push_job(lua_State *L);
occ_job_handle *occ_check_job(lua_State *L, int index);

/* "own_writes", which nil also means, "all_seen" or "linearizable". */
occ_freshness occ_check_freshness(lua_State *L, int index);

#endif
