/* The few server error codes that mean more than their place in a reply shows. */
#ifndef OCC_OCC_CODES_H
#define OCC_OCC_CODES_H

#include <stdbool.h>
#include <stdint.h>

enum {
  OCC_CODE_UNAUTHORIZED = 13,
  OCC_CODE_AUTHENTICATION_FAILED = 18,
  OCC_CODE_ILLEGAL_OPERATION = 20,
  OCC_CODE_TIME_LIMIT = 50,
  OCC_CODE_IMMUTABLE_FIELD = 66,
  OCC_CODE_VALIDATION = 121,
  OCC_CODE_NUMBER_TOO_OLD = 225,
  OCC_CODE_NO_SUCH_TRANSACTION = 251,
  OCC_CODE_DUPLICATE_KEY = 11000,
};

/* As the error of a whole command, it is raised before any statement runs. */
bool occ_code_is_early(int32_t code);
/* The statement itself makes no sense, whatever the documents. */
bool occ_code_is_malformed(int32_t code);
/* The server can no longer tell what a session's write did, or can never make it durable. */
bool occ_code_is_hopeless(int32_t code);
/* That, or the server broke down. It is no refusal of a statement. */
bool occ_code_proves_nothing(int32_t code);
/* A refusal of a document's size or depth. */
bool occ_code_is_past_limit(int32_t code);
/* The node is not the primary. */
bool occ_code_is_not_primary(int32_t code);
/* The network, an election, a shutdown or a time limit got in the way, at an unknown point. */
bool occ_code_is_transient(int32_t code);

#endif
