/* What a failure to find a server, connect or log in means for an operation. */
#include "occ/send/classify.h"
#include "occ/send/codes.h"
#include "pool/setup.h"

/* The driver's error, with the cause that its own words leave out. */
static bson_error_t explain(occ_driver *driver, const bson_error_t *error) {
  bson_error_t explained = *error;
  if (error->domain != MONGOC_ERROR_SERVER_SELECTION) {
    occ_setup_advise(driver->uri, &explained);
  } else if (driver->limits_selection) {
    bson_error_t trouble = occ_driver_trouble(driver);
    if (trouble.message[0]) {
      bson_set_error(&explained, 0, 0, "no server was ready within serverSelectionTimeoutMS: %s",
                     trouble.message);
    }
  }
  return explained;
}

/* Such a server refuses the driver's monitors too, so it seems not to be there. */
static bool lacks_api_version(occ_driver *driver, const bson_error_t *error) {
  bson_error_t cause =
      error->domain == MONGOC_ERROR_SERVER_SELECTION ? occ_driver_trouble(driver) : *error;
  return strstr(cause.message, "apiVersion parameter is required") != NULL;
}

void occ_classify_unsent(const occ_link *link, const bson_error_t *error, occ_outcome *outcome) {
  bson_error_t explained = explain(link->driver, error);
  const char *message = explained.message;
  if (lacks_api_version(link->driver, error)) {
    occ_outcome_set(outcome, OCC_REFUSED, false, OCC_CODE_API_VERSION_REQUIRED,
                    "the server has requireApiVersion");
  } else if (error->domain == MONGOC_ERROR_CLIENT &&
             error->code == MONGOC_ERROR_CLIENT_AUTHENTICATE && !strstr(message, "socket")) {
    /* The driver blames the credentials for whatever ends a login, and drops the server's code. So
     * only the server's own words are final; anything else gets a few more tries. */
    occ_outcome_set(outcome, OCC_REFUSED, !occ_setup_is_unknown_user(error),
                    OCC_CODE_AUTHENTICATION_FAILED, message);
  } else if (error->domain == MONGOC_ERROR_BSON) {
    occ_outcome_set(outcome, OCC_PAST_LIMIT, false, 0, message);
  } else if (error->domain == MONGOC_ERROR_SERVER_SELECTION && !link->driver->limits_selection) {
    occ_outcome_set(outcome, OCC_UNAVAILABLE, true, 0, NULL); /* One spell of selection is over. */
  } else {
    bool lasting = error->domain == MONGOC_ERROR_SERVER_SELECTION ||
                   error->domain == OCC_ERROR_SETUP ||
                   (error->domain == MONGOC_ERROR_PROTOCOL &&
                    error->code == MONGOC_ERROR_PROTOCOL_BAD_WIRE_VERSION);
    occ_outcome_set(outcome, OCC_UNAVAILABLE, !lasting, 0, message);
  }
}
