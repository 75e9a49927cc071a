/* The server's error codes that need special handling, and the groups that codes fall into. */
#ifndef OCC_OCC_CODES_H
#define OCC_OCC_CODES_H

#include <stdbool.h>
#include <stdint.h>

enum {
  OCC_CODE_BAD_VALUE = 2,
  OCC_CODE_UNAUTHORIZED = 13,
  OCC_CODE_AUTHENTICATION_FAILED = 18,
  OCC_CODE_ILLEGAL_OPERATION = 20,
  OCC_CODE_TIME_LIMIT = 50,
  OCC_CODE_IMMUTABLE_FIELD = 66,
  OCC_CODE_WRITE_CONFLICT = 112,
  OCC_CODE_VALIDATION = 121,
  OCC_CODE_MEMORY_LIMIT = 146,
  OCC_CODE_NUMBER_TOO_OLD = 225,
  OCC_CODE_SNAPSHOT_TOO_OLD = 239,
  OCC_CODE_CONVERSION = 241,
  OCC_CODE_NO_SUCH_TRANSACTION = 251,
  OCC_CODE_DUPLICATE_KEY = 11000,
  OCC_CODE_WAS_NO_UPDATE = 40638, /* An update took the place of another kind of statement. */
  OCC_CODE_API_VERSION_REQUIRED = 498870,
};

/* The statement is wrong, whatever the documents, so it never ran. */
bool occ_code_is_malformed(int32_t code);
/* The statement is malformed, or does not fit its document. A server that had applied it would not
 * give this error. */
bool occ_code_blames_statement(int32_t code);
/* When a whole command fails with this code, none of its statements has run. */
bool occ_code_is_early(int32_t code);
/* The server can no longer tell what a session's write did, or can never make it durable. */
bool occ_code_is_hopeless(int32_t code);
/* The server broke down, and may do better next time. */
bool occ_code_is_internal_error(int32_t code);
/* The code is hopeless or a breakdown, so it does not show that the statement was refused. */
bool occ_code_proves_nothing(int32_t code);
/* A refusal of a document's size or depth. */
bool occ_code_is_past_limit(int32_t code);
/* The node is not the primary. */
bool occ_code_is_not_primary(int32_t code);
/* The network, an election, a shutdown, overload or a time limit got in the way, at an unknown
 * point. */
bool occ_code_is_transient(int32_t code);

#endif
