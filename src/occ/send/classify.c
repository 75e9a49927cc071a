#include "occ/send/classify.h"

#include "bson/fields.h"
#include "occ/send/codes.h"

/* A reply, and what it was the reply to. */
typedef struct {
  const bson_t *reply;
  occ_activity activity;
  size_t count;
  bool routed;
  bool is_durable; /* The reply has no write concern error. */
} answer;

static bool mentions(const char *message, const char *words) {
  return message && strstr(message, words) != NULL;
}

/* An error in a reply: the command's own, or an entry's. */
typedef struct {
  int32_t code;
  const char *message;
  const bson_t *details;
  bool transient;
} server_error;

static const server_error mismatch = {.message = "the server's reply does not add up"};

static server_error read_error(const bson_t *details) {
  int32_t code = (int32_t)occ_number_field(details, "code");
  return (server_error){
      .code = code,
      .message = occ_text_field(details, "errmsg"),
      .details = details,
      .transient = occ_code_is_transient(code) ||
                   mongoc_error_has_label(details, "RetryableError") ||
                   mongoc_error_has_label(details, "RetryableWriteError") ||
                   mongoc_error_has_label(details, "TransientTransactionError"),
  };
}

static occ_verdict refusal(const server_error *error) {
  bson_t index;
  if (error->code != OCC_CODE_DUPLICATE_KEY) {
    return occ_code_is_past_limit(error->code) ? OCC_PAST_LIMIT : OCC_REFUSED;
  }
  bool on_id = occ_view_field(error->details, "keyPattern", &index) &&
               bson_count_keys(&index) == 1 && bson_has_field(&index, "_id");
  return on_id ? OCC_EXISTS : OCC_DUPLICATE;
}

/* A refused statement of a batch is tried alone, since a cluster can refuse a batch's upsert where
 * it takes the plain update. */
static void not_written(const answer *seen, const server_error *error, occ_outcome *outcome) {
  occ_outcome_set(outcome, error->transient ? OCC_UNAVAILABLE : refusal(error), error->transient,
                  error->code, error->message);
  outcome->splits = seen->count > 1 && outcome->verdict == OCC_REFUSED;
  bson_t index;
  if (occ_view_field(error->details, "keyPattern", &index)) {
    outcome->documents.length = 0;
    occ_bytes_add(&outcome->documents, bson_get_data(&index), index.len);
  }
}

/* Through mongos it may still be running, on a shard that mongos has stopped waiting for. */
static void in_doubt(const answer *seen, const server_error *error, occ_outcome *outcome) {
  occ_outcome_set(outcome, OCC_DOUBT, error->transient, error->code, error->message);
  outcome->may_run = seen->routed;
  outcome->splits = seen->count > 1 && (!error->transient || error->code == OCC_CODE_TIME_LIMIT);
}

/* Only a statement that found its document can fail in these ways. */
static bool is_from_execution(const server_error *error) {
  return error->code == OCC_CODE_DUPLICATE_KEY || error->code == OCC_CODE_VALIDATION ||
         mentions(error->message, "Plan executor error");
}

/* Some codes arise both from parsing a statement and from running it. Only the text differs. */
static bool is_malformed(const server_error *error) {
  static const char *const openings[] = {"unknown operator: ", "unknown top level operator: ",
                                         "Updating the path ", "The update path "};
  for (size_t i = 0; error->message && i < sizeof openings / sizeof *openings; i++) {
    if (strncmp(error->message, openings[i], strlen(openings[i])) == 0) {
      return true;
    }
  }
  return !is_from_execution(error) && occ_code_is_malformed(error->code);
}

/* A mongod's error for a statement is its refusal, whatever the code, unless something cut the
 * statement short. mongos repeats a write by itself, and reports only what became of its last try.
 * So there the error must be one that the statement could not get after landing. */
static void judge_statement(const answer *seen, const server_error *error, occ_outcome *outcome) {
  bool is_about_statement = is_from_execution(error) || occ_code_blames_statement(error->code);
  bool is_refusal =
      seen->activity == OCC_WRITES_MANY ? is_malformed(error) : is_about_statement || !seen->routed;
  if (seen->activity != OCC_STAGES &&
      (error->transient || occ_code_proves_nothing(error->code) || !is_refusal)) {
    in_doubt(seen, error, outcome);
    return;
  }
  not_written(seen, error, outcome);
  /* Through mongos, and for findAndModify, the error may have arisen before the server checked
   * whether it has run this statement already. Such an error says nothing about other copies. */
  bool may_be_early = (seen->routed || seen->activity == OCC_WRITES_AND_RETURNS) &&
                      (occ_code_is_early(error->code) || !is_about_statement);
  outcome->is_firm = seen->is_durable && (!may_be_early || is_from_execution(error));
}

/* A mongod turns a single statement away before it starts. A batch can be stopped half-way, and
 * mongos may be reporting its own second try. */
static bool was_turned_away(const answer *seen, const server_error *error) {
  bool is_never_repeated = seen->activity == OCC_COMMANDS || seen->activity == OCC_WRITES_MANY;
  if (mongoc_error_has_label(seen->reply, "NoWritesPerformed")) {
    return !seen->routed || is_never_repeated;
  }
  return occ_code_is_not_primary(error->code) && seen->count == 1 && !seen->routed &&
         !is_never_repeated;
}

/* A commit that fails for a lasting cause has aborted the transaction. A failed repeat proves that
 * about the earlier commit only if the server says that the transaction is aborted. */
static void judge_commit(const answer *seen, const server_error *error, occ_outcome *outcome) {
  bool may_restart = mongoc_error_has_label(seen->reply, "TransientTransactionError");
  bool is_aborted = error->code == OCC_CODE_NO_SUCH_TRANSACTION ||
                    mentions(error->message, "Transaction was aborted");
  bool may_follow_commit =
      error->transient || (seen->routed && !is_aborted && error->code != OCC_CODE_UNAUTHORIZED);
  if (!seen->is_durable || occ_code_proves_nothing(error->code) ||
      (may_follow_commit && !may_restart)) {
    in_doubt(seen, error, outcome);
  } else {
    not_written(seen, error, outcome);
    outcome->is_firm = is_aborted;
  }
}

static void judge_command(const answer *seen, const server_error *error, occ_outcome *outcome) {
  occ_activity activity = seen->activity;
  bool has_entries =
      activity == OCC_WRITES || activity == OCC_WRITES_IN_ORDER || activity == OCC_WRITES_MANY;
  if (activity == OCC_READS || activity == OCC_STAGES || was_turned_away(seen, error) ||
      (activity == OCC_COMMANDS && !error->transient && !occ_code_proves_nothing(error->code)) ||
      (has_entries && occ_code_is_early(error->code))) {
    not_written(seen, error, outcome);
    outcome->splits = seen->count > 1 && !error->transient;
  } else if (activity == OCC_ENDS_TRANSACTION) {
    judge_commit(seen, error, outcome);
  } else if (activity == OCC_WRITES_AND_RETURNS) {
    judge_statement(seen, error, outcome);
  } else {
    in_doubt(seen, error, outcome); /* The server applies a batch, and then builds the reply. */
  }
}

static void judge_miss(const answer *seen, occ_outcome *outcome) {
  occ_outcome_set(outcome, OCC_MISSED, false, 0, NULL);
  outcome->is_firm = seen->is_durable;
}

/* The command ended before it came to these statements, which are then sent one by one. */
static void judge_unreached(occ_outcome *outcomes, size_t from, size_t count) {
  for (size_t i = from; i < count; i++) {
    occ_outcome_set(&outcomes[i], OCC_UNAVAILABLE, true, 0, NULL);
    outcomes[i].splits = true;
  }
}

/* Judges the statements that have an error of their own, and counts them. */
static size_t judge_entries(const answer *seen, occ_outcome *outcomes) {
  size_t judged = 0;
  bson_t errors;
  bson_t entry;
  bson_iter_t iter;
  if (!occ_view_field(seen->reply, "writeErrors", &errors)) {
    return 0;
  }
  for (bson_iter_init(&iter, &errors); bson_iter_next(&iter) && occ_view(&iter, &entry);) {
    uint64_t index = (uint64_t)occ_number_field(&entry, "index");
    server_error error = read_error(&entry);
    if (index >= seen->count) {
      continue;
    }
    judged++;
    if (seen->count > 1 && error.code == OCC_CODE_IMMUTABLE_FIELD) {
      judge_miss(seen, &outcomes[index]); /* How a batch reports a miss: see send.c. */
    } else {
      judge_statement(seen, &error, &outcomes[index]);
    }
    if (seen->activity == OCC_WRITES_IN_ORDER) {
      judge_unreached(outcomes, index + 1, seen->count);
      return seen->count - index;
    }
  }
  return judged;
}

static void judge_matches(const answer *seen, occ_outcome *outcomes) {
  int64_t expected = (int64_t)(seen->count - judge_entries(seen, outcomes));
  bson_t last;
  bool nested = occ_view_field(seen->reply, "lastErrorObject", &last);
  int64_t matched = occ_number_field(nested ? &last : seen->reply, "n");
  /* No update of ours inserts, so that would be the reply to a cancellation. */
  bool adds_up =
      (seen->count == 1 || matched == expected) && !bson_has_field(seen->reply, "upserted");
  for (size_t i = 0; i < seen->count; i++) {
    if (outcomes[i].verdict != OCC_DONE) {
      continue;
    }
    outcomes[i].count = seen->count == 1 ? matched : 1;
    if (seen->count == 1 && matched == 0) {
      judge_miss(seen, &outcomes[i]);
    } else if (!adds_up) {
      in_doubt(seen, &mismatch, &outcomes[i]);
    }
  }
}

/* A write that was applied but is not durable may still be rolled back. So may another client's
 * write that made a statement miss or fail, so that statement is tried again. */
static void judge_durability(const answer *seen, occ_outcome *outcomes) {
  bson_t concern;
  if (occ_view_field(seen->reply, "writeConcernError", &concern)) {
    server_error error = read_error(&concern);
    bool is_passing = !occ_code_is_hopeless(error.code);
    for (size_t i = 0; i < seen->count; i++) {
      occ_verdict verdict = outcomes[i].verdict;
      bool met_rival = verdict == OCC_MISSED || verdict == OCC_EXISTS || verdict == OCC_DUPLICATE;
      if (verdict == OCC_DONE || (met_rival && is_passing)) {
        occ_outcome_set(&outcomes[i], met_rival ? OCC_UNAVAILABLE : OCC_DOUBT, is_passing,
                        error.code, error.message);
      }
    }
  }
}

/* Later reads must not be older than this reply. */
static void note_time(occ_driver *driver, const answer *seen) {
  bson_iter_t field;
  uint32_t seconds = 0;
  uint32_t increment = 0;
  if (seen->is_durable && seen->activity != OCC_COMMANDS && seen->activity != OCC_STAGES &&
      bson_iter_init_find(&field, seen->reply, "operationTime")) {
    bson_iter_timestamp(&field, &seconds, &increment);
    occ_raise_time(&driver->seen, (uint64_t)seconds << 32 | increment);
    if (seen->activity != OCC_READS) {
      occ_raise_time(&driver->written, (uint64_t)seconds << 32 | increment);
    }
  }
}

/* Judges the command as a whole. If it has succeeded, its statements are done so far. */
static answer judge_exchange(occ_link *link, const occ_exchange *exchange, occ_activity activity,
                             occ_outcome *outcomes, size_t count) {
  const bson_t *reply = &exchange->reply;
  answer seen = {reply, activity, count, link->routed, !bson_has_field(reply, "writeConcernError")};
  bool is_answered = bson_has_field(reply, "ok");
  server_error error = is_answered && !exchange->ok ? read_error(reply) : (server_error){0};
  for (size_t i = 0; i < count; i++) {
    if (exchange->ok) {
      occ_outcome_set(&outcomes[i], OCC_DONE, false, 0, NULL);
    } else if (!exchange->was_sent) {
      occ_classify_unsent(link, &exchange->error, &outcomes[i]);
    } else if (is_answered) {
      judge_command(&seen, &error, &outcomes[i]);
    } else {
      bool writes = activity != OCC_READS && activity != OCC_STAGES;
      occ_outcome_set(&outcomes[i], writes ? OCC_DOUBT : OCC_UNAVAILABLE, true, 0,
                      exchange->error.message);
      outcomes[i].may_run = true;
    }
  }
  if (exchange->ok) {
    note_time(link->driver, &seen);
  }
  return seen;
}

void occ_classify(occ_link *link, const occ_exchange *exchange, occ_activity activity,
                  occ_outcome *outcomes, size_t count) {
  answer seen = judge_exchange(link, exchange, activity, outcomes, count);
  if (exchange->ok && activity != OCC_READS && activity != OCC_COMMANDS &&
      activity != OCC_ENDS_TRANSACTION) {
    judge_matches(&seen, outcomes);
  }
  bool has_run = exchange->ok || activity == OCC_WRITES_AND_RETURNS;
  if (has_run && activity != OCC_READS && activity != OCC_STAGES) {
    judge_durability(&seen, outcomes);
  }
}

static void judge_bulk_entry(const answer *seen, const bson_t *entry, occ_outcome *outcome) {
  if (occ_number_field(entry, "ok") == 0) {
    server_error error = read_error(entry);
    judge_statement(seen, &error, outcome);
    /* The earlier statements' refusals have filled the server's buffer. */
    outcome->splits |= error.code == OCC_CODE_MEMORY_LIMIT;
  } else if (bson_has_field(entry, "upserted")) {
    in_doubt(seen, &mismatch, outcome);
  } else if (occ_number_field(entry, "n") == 0) {
    judge_miss(seen, outcome);
  } else {
    outcome->count = 1;
  }
}

void occ_classify_bulk(occ_link *link, const occ_exchange *exchange, const occ_bytes *entries,
                       bool is_whole, occ_outcome *outcomes, size_t count) {
  answer seen = judge_exchange(link, exchange, OCC_WRITES, outcomes, count);
  if (!exchange->ok) {
    return;
  }
  size_t reached = count;
  bson_t entry;
  for (size_t at = 0; at < entries->length; at += entry.len) {
    uint64_t index = (uint64_t)occ_number_field(occ_view_bytes(entries->data + at, &entry), "idx");
    if (index < count) {
      judge_bulk_entry(&seen, &entry, &outcomes[index]);
      reached = occ_number_field(&entry, "ok") == 0 ? index + 1 : count;
    }
  }
  /* A mongod works in order, and ends its list with the error that stopped it. */
  judge_unreached(outcomes, is_whole && !seen.routed ? reached : count, count);
  for (size_t i = 0; i < count; i++) {
    if (outcomes[i].verdict == OCC_DONE && outcomes[i].count == 0) {
      in_doubt(&seen, &mismatch, &outcomes[i]);
    }
  }
  judge_durability(&seen, outcomes);
}

static bool view_first_error(const occ_exchange *exchange, bson_t *first) {
  bson_t errors;
  return exchange->ok && occ_view_field(&exchange->reply, "writeErrors", &errors) &&
         occ_view_field(&errors, "0", first);
}

void occ_classify_inquiry(occ_link *link, const occ_exchange *exchange, occ_outcome *outcome) {
  answer seen = judge_exchange(link, exchange, OCC_WRITES, outcome, 1);
  bson_t first;
  if (view_first_error(exchange, &first)) {
    server_error error = read_error(&first);
    in_doubt(&seen, &error, outcome);
  }
  judge_durability(&seen, outcome);
}

void occ_classify_own_command(occ_link *link, const occ_exchange *exchange, occ_outcome *outcome) {
  answer seen = judge_exchange(link, exchange, OCC_COMMANDS, outcome, 1);
  bson_t first;
  if (view_first_error(exchange, &first)) {
    server_error error = read_error(&first);
    judge_command(&seen, &error, outcome);
    /* A duplicate key or a limit is not about any document of the caller's. */
    outcome->verdict = outcome->verdict > OCC_MISSED ? OCC_REFUSED : outcome->verdict;
  } else if (exchange->ok) {
    outcome->count = occ_number_field(seen.reply, "n");
    judge_durability(&seen, outcome);
  }
}

void occ_classify_provoked(const occ_statement *statement, occ_outcome *outcome) {
  if (statement->tests_version && outcome->verdict == OCC_REFUSED &&
      outcome->code == OCC_CODE_CONVERSION) {
    outcome->verdict = OCC_NEEDS_READ;
  }
}

/* The text is "... index: NAME collation: { ... } dup key: { ... }", with or without the collation.
 */
const char *occ_duplicate_index(const char *message, size_t *length) {
  static const char before[] = " index: ";
  const char *name = message ? strstr(message, before) : NULL;
  name = name ? name + strlen(before) : NULL;
  const char *end = name ? strstr(name, " dup key: {") : NULL;
  if (!end) {
    return NULL;
  }
  const char *collation = strstr(name, " collation: {");
  *length = (size_t)((collation && collation < end ? collation : end) - name);
  return name;
}
