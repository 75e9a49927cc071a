#include "bson/fields.h"
#include "occ/codes.h"
#include "occ/outcome.h"

typedef struct {
  const occ_link *link;
  const occ_attempt *attempt;
  const bson_t *reply;
  bool earlier_doubt; /* A send before the last one may have been applied. */
} evidence;

static bool from_server(const bson_error_t *error) {
  return error->domain == MONGOC_ERROR_SERVER;
}

static bool from_network(const bson_error_t *error) {
  return error->domain == MONGOC_ERROR_STREAM ||
         (error->domain == MONGOC_ERROR_PROTOCOL &&
          error->code == MONGOC_ERROR_PROTOCOL_INVALID_REPLY);
}

/* A mongod turns a single statement away before it starts. A batch can be stopped half-way, and
 * mongos may be reporting its own second try. */
static bool turned_away(const evidence *seen, const bson_error_t *error) {
  return from_server(error) && occ_code_is_not_primary((int32_t)error->code) &&
         seen->attempt->count == 1 && !seen->link->routed;
}

static occ_verdict refusal(int32_t code, const bson_t *details) {
  bson_t index;
  if (code != OCC_CODE_DUPLICATE_KEY) {
    return occ_code_is_past_limit(code) ? OCC_PAST_LIMIT : OCC_REFUSED;
  }
  bool on_id = details && occ_view_field(details, "keyPattern", &index) &&
               bson_count_keys(&index) == 1 && bson_has_field(&index, "_id");
  return on_id ? OCC_EXISTS : OCC_DUPLICATE;
}

/* Nothing left this process. */
static void judge_unsent(const evidence *seen, const bson_error_t *error, occ_outcome *outcome) {
  bool credentials =
      error->domain == MONGOC_ERROR_CLIENT && error->code == MONGOC_ERROR_CLIENT_AUTHENTICATE;
  /* The driver also blames the credentials when the connection breaks while they are checked. */
  if (credentials && !strstr(error->message, "socket")) {
    occ_outcome_set(outcome, OCC_REFUSED, false, OCC_CODE_AUTHENTICATION_FAILED, error->message);
  } else if (error->domain == MONGOC_ERROR_BSON || error->domain == MONGOC_ERROR_COLLECTION ||
             error->domain == MONGOC_ERROR_CURSOR || error->domain == MONGOC_ERROR_COMMAND) {
    occ_outcome_set(outcome, OCC_PAST_LIMIT, false, 0, error->message);
  } else {
    bool lasting =
        (error->domain == MONGOC_ERROR_SERVER_SELECTION && seen->link->limits_selection) ||
        error->code == MONGOC_ERROR_PROTOCOL_BAD_WIRE_VERSION;
    occ_outcome_set(outcome, OCC_UNAVAILABLE, !lasting, 0, error->message);
  }
}

static void judge_code(const evidence *seen, int32_t code, const char *message,
                       const bson_t *details, occ_outcome *outcome) {
  occ_activity activity = seen->attempt->activity;
  bool transient = occ_code_is_transient(code);
  bool unwritten = activity == OCC_READS || activity == OCC_TRANSACTS;
  if (activity == OCC_COMMANDS) {
    unwritten = !transient;
  } else if (activity == OCC_TRANSACTS || activity == OCC_COMMITS_TRANSACTION) {
    bool aborted = mongoc_error_has_label(seen->reply, "TransientTransactionError") &&
                   !bson_has_field(seen->reply, "writeConcernError");
    unwritten |= aborted && (!seen->earlier_doubt || code == OCC_CODE_NO_SUCH_TRANSACTION);
    transient |= aborted;
  }
  if (!unwritten && (seen->earlier_doubt || !occ_code_is_refusal(code))) {
    occ_outcome_set(outcome, OCC_DOUBT, transient, code, message);
  } else {
    occ_outcome_set(outcome, transient ? OCC_UNAVAILABLE : refusal(code, details), transient, code,
                    message);
  }
}

/* The command as a whole failed, or got no reply. */
static void judge_error(const evidence *seen, const bson_error_t *error, occ_outcome *outcome) {
  occ_activity activity = seen->attempt->activity;
  if (activity == OCC_WRITES && turned_away(seen, error) && !seen->earlier_doubt) {
    occ_outcome_set(outcome, OCC_UNAVAILABLE, true, (int32_t)error->code, error->message);
  } else if (from_server(error)) {
    judge_code(seen, (int32_t)error->code, error->message, seen->reply, outcome);
  } else if (activity == OCC_READS && !from_network(error)) {
    judge_unsent(seen, error, outcome);
  } else {
    bool unwritten = activity == OCC_READS || activity == OCC_TRANSACTS;
    occ_outcome_set(outcome, unwritten ? OCC_UNAVAILABLE : OCC_DOUBT, true, 0, error->message);
  }
}

static void judge_miss(const evidence *seen, occ_outcome *outcome) {
  /* The driver's retry carries the first send's number, so the server would have reported that
   * send's match. Whether it can still match later depends on the guard. */
  bool durable = !bson_has_field(seen->reply, "writeConcernError");
  if (seen->earlier_doubt && !(durable && seen->attempt->miss_is_final)) {
    occ_outcome_set(outcome, OCC_DOUBT, false, 0, "the first send got no clear answer");
  } else {
    occ_outcome_set(outcome, OCC_MISSED, !durable, 0, NULL);
  }
}

/* Judges the statements that have an error of their own, and counts them. */
static size_t judge_write_errors(const evidence *seen, occ_outcome *outcomes) {
  size_t judged = 0;
  bson_t errors;
  bson_t entry;
  bson_iter_t iter;
  if (!occ_view_field(seen->reply, "writeErrors", &errors)) {
    return 0;
  }
  for (bson_iter_init(&iter, &errors); bson_iter_next(&iter) && occ_view(&iter, &entry);) {
    uint64_t index = (uint64_t)occ_number_field(&entry, "index");
    int32_t code = (int32_t)occ_number_field(&entry, "code");
    if (index >= seen->attempt->count) {
      continue;
    }
    judged++;
    if (seen->attempt->count > 1 && code == OCC_CODE_IMMUTABLE_FIELD) {
      judge_miss(seen, &outcomes[index]); /* How a batch reports a miss: see send.c. */
    } else {
      judge_code(seen, code, occ_text_field(&entry, "errmsg"), &entry, &outcomes[index]);
    }
  }
  return judged;
}

static void judge_matches(const evidence *seen, occ_outcome *outcomes) {
  size_t count = seen->attempt->count;
  size_t expected = count - judge_write_errors(seen, outcomes);
  bson_t last;
  bool nested = occ_view_field(seen->reply, "lastErrorObject", &last);
  int64_t matched = occ_number_field(nested ? &last : seen->reply, "n");
  for (size_t i = 0; i < count && matched < (int64_t)expected; i++) {
    if (outcomes[i].verdict == OCC_DONE && count == 1) {
      judge_miss(seen, &outcomes[i]);
    } else if (outcomes[i].verdict == OCC_DONE) {
      occ_outcome_set(&outcomes[i], OCC_DOUBT, false, 0, "the batch's reply does not add up");
    }
  }
}

/* What was applied but not made durable may still be rolled back. */
static void judge_durability(const evidence *seen, occ_outcome *outcomes) {
  bson_t concern;
  if (!occ_view_field(seen->reply, "writeConcernError", &concern)) {
    return;
  }
  for (size_t i = 0; i < seen->attempt->count; i++) {
    if (outcomes[i].verdict == OCC_DONE) {
      occ_outcome_set(&outcomes[i], OCC_DOUBT, true, (int32_t)occ_number_field(&concern, "code"),
                      occ_text_field(&concern, "errmsg"));
    }
  }
}

void occ_classify(const occ_link *link, const occ_attempt *attempt, const bson_error_t *error,
                  occ_outcome *outcomes) {
  const occ_witness *witness = &link->witness;
  evidence seen = {.link = link, .attempt = attempt, .reply = witness->reply};
  seen.earlier_doubt =
      attempt->repeated || (witness->sends > 1 && !turned_away(&seen, &witness->first_error));
  if (attempt->activity == OCC_READS) {
    seen.earlier_doubt = false;
  } else if (witness->sends > 0) {
    error = witness->error.domain ? &witness->error : NULL;
  }

  for (size_t i = 0; i < attempt->count; i++) {
    if (!error) {
      occ_outcome_set(&outcomes[i], OCC_DONE, false, 0, NULL);
    } else if (witness->sends == 0 && !attempt->repeated) {
      judge_unsent(&seen, error, &outcomes[i]);
    } else {
      judge_error(&seen, error, &outcomes[i]);
    }
  }
  if (error || attempt->activity == OCC_READS) {
    return;
  }
  if (attempt->activity == OCC_WRITES || attempt->activity == OCC_TRANSACTS) {
    judge_matches(&seen, outcomes);
  }
  judge_durability(&seen, outcomes);
}
