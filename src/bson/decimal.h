/* Arithmetic and order of Decimal128, as the server has them. The driver only converts text. */
#ifndef OCC_BSON_DECIMAL_H
#define OCC_BSON_DECIMAL_H

#include "bson/reader.h"

enum { OCC_DECIMAL_SIZE = 16 };

/* Each operand is a decimal or any other number. */
void occ_decimal_add(const occ_field *a, const occ_field *b, uint8_t sum[OCC_DECIMAL_SIZE]);
void occ_decimal_multiply(const occ_field *a, const occ_field *b,
                          uint8_t product[OCC_DECIMAL_SIZE]);
/* A NaN equals a NaN, and is less than any number. */
int occ_decimal_compare(const occ_field *a, const occ_field *b);

#endif
