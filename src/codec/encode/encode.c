#include "codec/encode/encode.h"

#include "codec/base/state.h"
#include "codec/encode/retype.h"

static bool write_root(occ_encoder *e, int table, occ_place root) {
  lua_State *L = e->L;
  if (!lua_istable(L, table) && !occ_is_proxy(L, table)) {
    return occ_refuse(e, &root, "must be a table, not a %s", luaL_typename(L, table));
  }
  uint8_t type;
  return occ_write_table(e, &root, table, &type);
}

static occ_encoder new_encoder(occ_codec *codec, bool is_query) {
  codec->output.length = 0;
  return (occ_encoder){.codec = codec,
                       .L = codec->L,
                       .is_query = is_query,
                       .max_size = OCC_MAX_SIZE,
                       .max_depth = is_query ? OCC_MAX_MESSAGE_DEPTH : OCC_MAX_DEPTH};
}

bool occ_encode(occ_codec *codec, int table, int baseline) {
  occ_encoder e = new_encoder(codec, false);
  if (baseline == 0) {
    return write_root(&e, table, (occ_place){.key = ""}) && occ_retype_output(&e);
  }
  size_t size;
  const uint8_t *bytes = occ_check_bytes(codec->L, baseline, &size);
  if (!occ_is_framed(bytes, size)) {
    lua_pushliteral(codec->L, "the stored document is malformed");
    return false;
  }
  occ_field stored = occ_root(bytes, size);
  occ_revision revision = occ_revision_begin(codec, table, baseline);
  e.revision = &revision;
  e.baseline = &stored;
  e.may_retype = lua_rawlen(codec->L, codec->parsed) > 0;
  lua_pushnil(codec->L);
  e.stored_types = lua_gettop(codec->L);
  lua_pushnil(codec->L);
  e.displaced = (occ_buffer){.L = codec->L, .slot = lua_gettop(codec->L)};
  return write_root(&e, table, (occ_place){.key = "", .stored = &stored}) && occ_retype_output(&e);
}

bool occ_encode_query(occ_codec *codec, int table, occ_role role) {
  occ_encoder e = new_encoder(codec, true);
  occ_place root = {.key = "", .role = role};
  table = occ_query_admit(&e, &root, table);
  return write_root(&e, table, root);
}

bool occ_encode_typed(occ_codec *codec, const occ_field *source, occ_form form,
                      const occ_field *update) {
  static occ_visitor *const visitors[] = {
      [OCC_FORM_COMMAND] = occ_retype_aggregate,
      [OCC_FORM_FILTER] = occ_retype_filter,
      [OCC_FORM_UPDATE] = occ_retype_update,
      [OCC_FORM_UPDATE_STAGES] = occ_retype_update_stages,
      [OCC_FORM_ARRAY_FILTERS] = occ_retype_array_filters,
      [OCC_FORM_OPTIONS] = occ_retype_options,
      [OCC_FORM_KEY] = occ_retype_key,
      [OCC_FORM_DOCUMENT] = occ_retype_value,
  };
  occ_field given = source ? *source : occ_take_output(codec);
  occ_encoder e = new_encoder(codec, true);
  return occ_retype(&e, given, visitors[form], &(occ_retyping){.update = update});
}

bool occ_encode_value(occ_codec *codec, int index) {
  occ_encoder e = new_encoder(codec, false);
  e.takes_list = true;
  if (lua_istable(codec->L, index) && lua_rawlen(codec->L, index) > 0) {
    e.max_size = OCC_MAX_LIST_SIZE;
    e.max_depth++;
  }
  e.max_size += OCC_EMPTY_SIZE + 2; /* The wrapper does not count. */
  occ_buffer *output = &codec->output;
  occ_buffer_extend(output, 4);
  if (!occ_write_bare_field(&e, &(occ_place){.key = ""}, index)) {
    return false;
  }
  occ_buffer_add_byte(output, 0);
  occ_store32(output->data, (uint32_t)output->length);
  return true;
}

bool occ_has_order(occ_codec *codec, int table) {
  occ_encoder e = new_encoder(codec, true);
  luaL_checkstack(codec->L, OCC_SLOTS_PER_LEVEL, NULL);
  occ_table surveyed;
  occ_member few[OCC_FEW_KEYS];
  if (!occ_survey(&e, &(occ_place){.key = ""}, table, few, &surveyed)) {
    return false;
  }
  surveyed.shape = occ_origin_push(codec, table);
  return occ_is_ordered(&surveyed);
}
