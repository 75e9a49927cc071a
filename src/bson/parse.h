/* Parses the text that text.h writes. Each function returns false for text of another form. */
#ifndef OCC_BSON_PARSE_H
#define OCC_BSON_PARSE_H

#include "bson/text.h"

#define OCC_DATE_FORM "ISO 8601 text with a time zone, such as 2023-11-14T22:13:20Z, or a day alone"
#define OCC_NUMBER_FOR_DATE "a number may count seconds or milliseconds, so use occ.date_ms"

/* A day alone is its midnight in UTC. Digits past the millisecond are dropped. */
bool occ_parse_date(const char *text, size_t length, int64_t *ms);

/* For text that is no date: OCC_DATE_FORM, and the cause where that can be told. */
const char *occ_date_advice(const char *text, size_t length);

/* A number as JSON writes it, where the result holds all its digits. */
bool occ_parse_whole(const char *text, size_t length, int64_t *integer);
bool occ_parse_double(const char *text, size_t length, double *number);

bool occ_parse_object_id(const char *text, size_t length, uint8_t bytes[12]);
bool occ_parse_uuid(const char *text, size_t length, uint8_t bytes[16]);

/* A zero must follow the text. */
bool occ_parse_decimal(const char *text, size_t length, uint8_t bytes[16]);

/* Takes the URL alphabet too, and needs no padding. `bytes` must have room for `length`. */
bool occ_parse_base64(const char *text, size_t length, uint8_t *bytes, size_t *size);

#endif
