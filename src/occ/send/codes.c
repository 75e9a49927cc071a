#include "occ/send/codes.h"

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

bool occ_code_is_malformed(int32_t code) {
  switch (code) {
  case 9:     /* FailedToParse */
  case 73:    /* InvalidNamespace */
  case 166:   /* CommandNotSupportedOnView */
  case 168:   /* InvalidPipelineOperator */
  case 224:   /* QueryFeatureNotAllowed */
  case 15983: /* An expression with several operators */
  case 16020: /* An operator with too few or too many operands */
  case 17276: /* An undefined variable */
  case 40323: /* A stage with several operators */
  case 40324: /* An unknown stage */
  case 51091: /* A bad regular expression */
    return true;
  default:
    return false;
  }
}

bool occ_code_blames_statement(int32_t code) {
  switch (code) {
  case OCC_CODE_BAD_VALUE:
  case OCC_CODE_UNAUTHORIZED:
  case 14: /* TypeMismatch */
  case OCC_CODE_ILLEGAL_OPERATION:
  case 22: /* InvalidBSON */
  case 28: /* PathNotViable */
  case 34: /* CannotBackfillArray */
  case 40: /* ConflictingUpdateOperators */
  case 52: /* DollarPrefixedFieldName */
  case 53: /* InvalidIdField */
  case 54: /* NotSingleValueField */
  case 55: /* InvalidDBRef */
  case 56: /* EmptyFieldName */
  case 57: /* DottedFieldName */
  case 61: /* ShardKeyNotFound */
  case OCC_CODE_IMMUTABLE_FIELD:
  case 72:  /* InvalidOptions */
  case 111: /* NotExactValueField */
  case 116: /* DocTooLargeForCapped */
  case OCC_CODE_VALIDATION:
  case 171: /* CannotIndexParallelArrays */
  case 201: /* CannotBuildIndexKeys */
  case OCC_CODE_CONVERSION:
  case 291:   /* NoQueryExecutionPlans */
  case 10003: /* CannotGrowDocumentInCappedNamespace */
  case OCC_CODE_DUPLICATE_KEY:
  case 13026: /* A 2d index takes only numbers */
  case 13027: /* A point outside a 2d index */
  case 13297: /* DatabaseDifferCase */
  case 15998: /* A path with an empty part */
  case 16410: /* A path with a part that starts with $ */
  case 16746: /* A path that an index finds ambiguous */
  case 16755: /* A 2dsphere index takes no such shape */
  case 16766: /* A hashed index takes no array */
  case 17261: /* A text index needs its language as text */
  case 17262: /* A text index knows no such language */
  case 31025: /* A change of shard key that mongos cannot make */
  case 51108: /* A bad flag of one */
    return true;
  default:
    return occ_code_is_malformed(code) || occ_code_is_past_limit(code);
  }
}

bool occ_code_is_early(int32_t code) {
  switch (code) {
  case OCC_CODE_BAD_VALUE:
  case OCC_CODE_UNAUTHORIZED:
  case 14: /* TypeMismatch */
  case 15: /* Overflow: the command is nested too deep */
  case 16: /* InvalidLength */
  case OCC_CODE_ILLEGAL_OPERATION:
  case 22:    /* InvalidBSON */
  case 59:    /* CommandNotFound */
  case 61:    /* ShardKeyNotFound */
  case 72:    /* InvalidOptions */
  case 115:   /* CommandNotSupported */
  case 204:   /* TimeProofMismatch */
  case 205:   /* ClusterTimeFailsRateLimiter */
  case 261:   /* TooManyLogicalSessions */
  case 322:   /* APIVersionError */
  case 323:   /* APIStrictError */
  case 324:   /* APIDeprecationError */
  case 391:   /* ReauthenticationRequired */
  case 8000:  /* Refused by Atlas's proxy */
  case 40413: /* A repeated field in the command */
  case 40414: /* A missing field in the command */
  case 40415: /* An unknown field in the command */
  case 50768: /* NotARetryableWriteCommand */
  case OCC_CODE_API_VERSION_REQUIRED:
    return true;
  default:
    return occ_code_is_malformed(code);
  }
}

bool occ_code_is_hopeless(int32_t code) {
  return code == OCC_CODE_NUMBER_TOO_OLD || code == 217 /* IncompleteTransactionHistory */ ||
         code == 79 /* UnknownReplWriteConcern */ || code == 100 /* UnsatisfiableWriteConcern */;
}

bool occ_code_is_internal_error(int32_t code) {
  return code == 1 /* InternalError */ || code == 8 /* UnknownError */ ||
         code == 83 /* RemoteResultsUnavailable */;
}

bool occ_code_proves_nothing(int32_t code) {
  return occ_code_is_internal_error(code) || occ_code_is_hopeless(code);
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
  case 46: /* LockBusy */
  case OCC_CODE_TIME_LIMIT:
  case 63: /* StaleShardVersion */
  case 64: /* WriteConcernTimeout */
  case 82: /* NoProgressMade */
  case 89: /* NetworkTimeout */
  case 90: /* CallbackCanceled */
  case 91: /* ShutdownInProgress */
  case OCC_CODE_WRITE_CONFLICT:
  case 133: /* FailedToSatisfyReadPreference */
  case 134: /* ReadConcernMajorityNotAvailableYet */
  case 145: /* PooledConnectionsDropped */
  case 150: /* StaleEpoch */
  case 175: /* QueryPlanKilled */
  case 189: /* PrimarySteppedDown */
  case 202: /* NetworkInterfaceExceededTimeLimit */
  case 211: /* KeyNotFound, of the keys that sign cluster times */
  case 237: /* CursorKilled */
  case OCC_CODE_SNAPSHOT_TOO_OLD:
  case 246:      /* SnapshotUnavailable */
  case 249:      /* StaleDbVersion */
  case 250:      /* StaleChunkHistory */
  case 262:      /* ExceededTimeLimit */
  case 267:      /* PreparedTransactionInProgress */
  case 272:      /* MigrationConflict */
  case 279:      /* ClientDisconnect */
  case 281:      /* TransactionCoordinatorSteppingDown */
  case 290:      /* TransactionExceededLifetimeLimitSeconds */
  case 317:      /* ConnectionPoolExpired */
  case 333:      /* ServiceExecutorInShutdown */
  case 343:      /* ShardCannotRefreshDueToLocksHeld */
  case 355:      /* InterruptedDueToStorageChange */
  case 358:      /* InternalTransactionNotSupported */
  case 363:      /* RetryableTransactionInProgress */
  case 365:      /* TemporarilyUnavailable */
  case 384:      /* ConnectionError */
  case 402:      /* ResourceExhausted */
  case 406:      /* MigrationBlockingOperationCoordinatorCleaningUp */
  case 407:      /* PooledConnectionAcquisitionExceededTimeLimit */
  case 412:      /* UpdatesStillPending */
  case 433:      /* AdmissionQueueOverflow */
  case 449:      /* RateLimitExceeded */
  case 450:      /* PooledConnectionAcquisitionRejected */
  case 453:      /* InterruptedDueToReshardingCriticalSection */
  case 462:      /* IngressRequestRateLimitExceeded */
  case 9001:     /* SocketException */
  case 10058:    /* LegacyNotPrimary */
  case 11600:    /* InterruptedAtShutdown */
  case 11601:    /* Interrupted */
  case 11602:    /* InterruptedDueToReplStateChange */
  case 13388:    /* StaleConfig */
  case 46841:    /* ClientMarkedKilled */
  case 56846:    /* ConfigServerUnreachable */
  case 91331:    /* RetriableRemoteCommandFailure */
  case 10045600: /* InterruptedDueToFCVChange */
    return true;
  default:
    return occ_code_is_not_primary(code);
  }
}
