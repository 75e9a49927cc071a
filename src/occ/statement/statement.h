/* One operation, ready to send. It never changes, so any number of threads may read it, and a write
 * in doubt is sent again exactly as it was. */
#ifndef OCC_OCC_STATEMENT_H
#define OCC_OCC_STATEMENT_H

#include "occ/document/version.h"

typedef enum {
  OCC_READ,  /* The document that `key` names. */
  OCC_QUERY, /* `change` is a command that returns a cursor, which is read to its end. */
  OCC_ASK,   /* `change` is a caller's command that only reads. */
  /* These may write. */
  OCC_COMMAND,     /* `change` is any command of a caller's. */
  OCC_TRANSACTION, /* Its request has the statements. Its key and signs are one of theirs. */
  OCC_INSERT,
  OCC_UPDATE,
  OCC_REPLACE,
  OCC_PIPELINE,
  OCC_DELETE,
} occ_action;

typedef enum { OCC_RETURN_NOTHING, OCC_RETURN_BEFORE, OCC_RETURN_AFTER } occ_returning;

/* What a read must not be older than. */
typedef enum {
  OCC_OWN_WRITES,   /* The client's acknowledged writes. */
  OCC_ALL_SEEN,     /* Anything that the client has seen, on any shard. */
  OCC_LINEARIZABLE, /* Anybody's acknowledged writes. */
} occ_freshness;

/* What a write's document shows of its fate, for when its reply is lost. `landed` and `lost` are
 * lists of signs, as BSON, or NULL. A sign's name is a path below `_occ` that leads to an entry, or
 * to an array of them. The document shows the sign if one such entry has all of the sign's fields.
 */
typedef struct {
  const uint8_t *landed; /* With any of these, the write has landed. */
  /* Without those, but with any of these, it never will, once the document has left its version. */
  const uint8_t *lost;
  /* Its sender cares only whether the signs of `landed` are there now. So any document without them
   * counts as a miss, unless it is the one that the write expects. */
  bool is_lost_otherwise;
  /* Other writers do not wear the signs away, as they do receipts. So a read is as good as a reply,
   * and the write is looked for after a short silence. */
  bool lasts;
} occ_evidence;

typedef struct {
  occ_action action;
  occ_returning returning; /* Anything but NOTHING goes through findAndModify. */
  occ_freshness freshness; /* For a write: that of the reads that look for it. */
  occ_version_type type;
  bool versions_only; /* A read may leave out all but `_id`, the version and its scope. */
  bool by_id;         /* Its key is an `_id` alone. */
  bool batches;       /* A batch can tell what became of it. */
  bool
      is_idempotent; /* Its guard names one document at one version, so one copy at most matches. */
  bool miss_is_final; /* It tests only a version that was once stored, which never returns. */
  bool upserts;       /* An update that inserts where it finds nothing. */
  bool is_multi;      /* It is for every match, so the server could not recognise a repeat. */
  bool is_unread;     /* It updates one document at any version, so every copy could match. */
  bool takes_concern; /* A command of the library's own, which gets the client's write concern. */
  bool tests_version; /* Its filter fails a conversion if it cannot advance the version. */
  bool needs_reply;   /* A receipt cannot stand in for the document that it returns. */
  /* Unless it is 0, a read keeps no document that is larger, and gives its size as the count. */
  uint32_t most_bytes;
  uint64_t state_hash; /* Of the document that a write leaves, or 0 if that is not known. */

  const char *db, *collection, *field;
  /* BSON, or NULL. */
  const uint8_t *key;
  const uint8_t *scope; /* Of a read by key. Other statements have it in their filters. */
  const uint8_t *filter;
  const uint8_t *change; /* The document, the operators or the pipeline. */
  /* Further fields of its find, its update or delete entry, or its findAndModify: collation, hint,
   * projection, arrayFilters, sort. */
  const uint8_t *options;
  const uint8_t *receipt;   /* The entry that it adds to the document's commits. */
  const uint8_t *unstamped; /* What it stores, where a receipt must supply the timestamp. */
  const uint8_t *undo_filter, *undo; /* An update that follows in the same transaction. */
  occ_evidence evidence;
} occ_statement;

/* A copy that owns all that it points to, in one block for bson_free. */
occ_statement *occ_statement_copy(const occ_statement *statement);

/* The same, with more evidence than it has. */
occ_statement *occ_statement_copy_with(const occ_statement *statement, occ_evidence more);

/* A statement on a collection, whose other fields the caller fills in. With a key that is not an
 * `_id`, its options are the collection's collation. */
occ_statement occ_statement_on(const occ_rules *rules, occ_action action, const bson_t *key);

/* A read of the document with this key. The caller may add to it while `key` lasts. */
occ_statement occ_statement_read(const occ_rules *rules, bson_t *key);

static inline bool occ_statement_writes(const occ_statement *statement) {
  return statement->action >= OCC_COMMAND;
}

/* Through mongos, an update at any version must be a findAndModify: see occ/send/send.c. */
static inline bool occ_statement_batches(const occ_statement *statement, bool may_be_routed) {
  return statement->batches && !(statement->is_unread && may_be_routed);
}

void occ_statement_append_options(const occ_statement *statement, bson_t *out);
/* For another command that must find the same document: of the options, only the collation. */
void occ_statement_append_collation(const occ_statement *statement, bson_t *out);
/* Whether it reads by `_id` a part of a document, which may not show its scope. */
static inline bool occ_statement_hides_scope(const occ_statement *statement) {
  return statement->scope && statement->by_id && statement->options;
}

/* Such reads must also have the same scope, which their shared filter then tests. */
bool occ_statements_have_same_options(const occ_statement *left, const occ_statement *right);

/* About how many bytes it adds to a command. */
size_t occ_statement_size(const occ_statement *statement);

/* Hashes of the full name of its collection, and of that with its key. */
uint64_t occ_statement_collection_hash(const occ_statement *statement);
uint64_t occ_statement_document_hash(const occ_statement *statement);

#endif
