#include "occ/codes.h"

bool occ_code_is_past_limit(int32_t code) {
  switch (code) {
  case 15:    /* Overflow */
  case 10334: /* BSONObjectTooLarge */
  case 17419: /* Too large after the update */
  case 17420: /* Too large to upsert */
    return true;
  default:
    return false;
  }
}

bool occ_code_is_early(int32_t code) {
  switch (code) {
  case 2: /* BadValue */
  case 9: /* FailedToParse */
  case OCC_CODE_UNAUTHORIZED:
  case 14: /* TypeMismatch */
  case 15: /* Overflow: the command is nested too deep */
  case 16: /* InvalidLength */
  case OCC_CODE_ILLEGAL_OPERATION:
  case 22:    /* InvalidBSON */
  case 61:    /* ShardKeyNotFound */
  case 72:    /* InvalidOptions */
  case 73:    /* InvalidNamespace */
  case 166:   /* CommandNotSupportedOnView */
  case 8000:  /* Refused by Atlas's proxy */
  case 40414: /* A missing field in the command */
  case 40415: /* An unknown field in the command */
    return true;
  default:
    return false;
  }
}

bool occ_code_is_malformed(int32_t code) {
  return code == 9 /* FailedToParse */ || code == 40 /* ConflictingUpdateOperators */;
}

bool occ_code_is_hopeless(int32_t code) {
  return code == OCC_CODE_NUMBER_TOO_OLD || code == 217 /* IncompleteTransactionHistory */ ||
         code == 79 /* UnknownReplWriteConcern */ || code == 100 /* UnsatisfiableWriteConcern */;
}

bool occ_code_proves_nothing(int32_t code) {
  switch (code) {
  case 1:  /* InternalError */
  case 8:  /* UnknownError */
  case 83: /* WriteResultsUnavailable */
    return true;
  default:
    return occ_code_is_hopeless(code);
  }
}

bool occ_code_is_not_primary(int32_t code) {
  return code == 10107 || code == 13435 || code == 13436;
}

bool occ_code_is_transient(int32_t code) {
  switch (code) {
  case 6:  /* HostUnreachable */
  case 7:  /* HostNotFound */
  case 24: /* LockTimeout */
  case 43: /* CursorNotFound */
  case OCC_CODE_TIME_LIMIT:
  case 63:    /* StaleShardVersion */
  case 64:    /* WriteConcernTimeout */
  case 82:    /* NoProgressMade */
  case 89:    /* NetworkTimeout */
  case 90:    /* CallbackCanceled */
  case 91:    /* ShutdownInProgress */
  case 112:   /* WriteConflict */
  case 133:   /* FailedToSatisfyReadPreference */
  case 134:   /* ReadConcernMajorityNotAvailableYet */
  case 150:   /* StaleEpoch */
  case 175:   /* QueryPlanKilled */
  case 189:   /* PrimarySteppedDown */
  case 202:   /* NetworkInterfaceExceededTimeLimit */
  case 237:   /* CursorKilled */
  case 249:   /* StaleDbVersion */
  case 262:   /* ExceededTimeLimit */
  case 279:   /* ClientDisconnect */
  case 355:   /* InterruptedDueToStorageChange */
  case 365:   /* TemporarilyUnavailable */
  case 384:   /* ConnectionError */
  case 462:   /* IngressRequestRateLimitExceeded */
  case 9001:  /* SocketException */
  case 11600: /* InterruptedAtShutdown */
  case 11601: /* Interrupted */
  case 11602: /* InterruptedDueToReplStateChange */
  case 13388: /* StaleConfig */
  case 46841: /* ClientMarkedKilled */
    return true;
  default:
    return occ_code_is_not_primary(code);
  }
}
