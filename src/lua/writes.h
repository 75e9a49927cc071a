/* What the methods that make writes share. Each returns the job and what is stored once it lands,
 * or nil and a message. */
#ifndef OCC_LUA_WRITES_H
#define OCC_LUA_WRITES_H

#include "lua/bytes.h"
#include "lua/job.h"
#include "occ/statement/write.h"

/* Everything that Lua allocates for a write comes first, so that an error there leaks nothing. */
typedef struct {
  occ_write write;
  occ_scratch *scratch;
  occ_job_handle *job;
  bson_error_t error;
} occ_making;

void occ_making_begin(lua_State *L, occ_making *made);
/* With the job on top. `state` is the index of what it was made from. */
int occ_making_end(lua_State *L, occ_making *made, int state);

#endif
